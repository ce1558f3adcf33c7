// One launch copies a table of boxes. The types are plain data, because kernels read them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <twinmem/export.hpp>

#include "base/box.hpp"
#include "communication/flags.hpp"

namespace twinmem::detail {

/// A kernel's arguments have room for this many base addresses.
inline constexpr std::size_t max_bases = 480;
inline constexpr std::size_t small_box_bytes = 4096;
/// A large box has at most this size, so that its kernel can count in 32 bits.
inline constexpr std::size_t large_box_bytes = std::size_t{1} << 30U;

/// Makes a launch take turns among several lists of boxes. The kernel chooses the list as it runs, so that a
/// graph can use another buffer at each launch.
struct BufferRotation {
  static constexpr std::size_t buffers = 3;

  const std::uint64_t* count = nullptr;  ///< Modulo `buffers`, it selects the list. It is null for one list.
  std::size_t distance = 0;              ///< Each list starts this many boxes after the one before it.

  TWINMEM_PORTABLE const BoxCopy* of(const BoxCopy* first) const {
    return count == nullptr ? first : first + (*count % buffers * distance);
  }
};

/// Selects the kernel that suits a table's boxes.
enum class BoxKernel : std::uint8_t {
  Faces,       ///< This kernel takes any boxes, and suits those of a halo.
  SmallBoxes,  ///< There are many boxes and none exceeds `small_box_bytes`, so a few threads take each.
  LargeBoxes,  ///< The boxes only copy, none exceeds `large_box_bytes`, and bandwidth decides their time.
  Transposes   ///< `is_transpose` holds for every box, their rows have one size, and `on_host` is set.
};

struct BoxTable {
  const BoxCopy* boxes;  ///< They are in memory that the device can read.
  std::size_t count;
  std::size_t largest_bytes;
  BufferRotation rotation = {};
  /// If the host has a copy of the boxes here, a short list may go in the launch's arguments instead. The
  /// kernel then starts copying sooner, but it ignores `BoxCopy::coalesced`.
  const BoxCopy* on_host = nullptr;
  BoxKernel kernel = BoxKernel::Faces;
  std::size_t bytes = 0;  ///< This is the size of all boxes together. `Faces` does not need it.
  CompletionFlag completion = {};
  /// The boxes read or write host memory. A launch of large boxes then takes only the threads that keep the
  /// link busy, and leaves the rest of the device to other streams.
  bool crosses_link = false;
};

/// Fills in `BoxCopy::coalesced` for the boxes of one launch, which are in the order of their destinations.
TWINMEM_EXPORT void find_coalesced_rows(std::span<BoxCopy> boxes);

TWINMEM_EXPORT void copy_on_host(const BoxTable& table, std::span<void* const> bases);

/// Describes a thread's place among the `size` threads that share a box. The thread takes the words numbered
/// `member`, `member + size` and so on.
struct Team {
  unsigned member;
  unsigned size;
};

struct Assignment {
  bool has_work = false;
  int distance = 0;  ///< The thread serves the box that lies this far from its own in the table.
  Team team = {};
};

/// Returns the work of a thread whose box is coalesced with others. Those boxes pool their teams, which must
/// be alike and have `CoalescedRows::most_words` threads or more, so that consecutive threads write
/// consecutive words.
TWINMEM_PORTABLE inline Assignment assignment(const CoalescedRows& coalesced, Team team) {
  unsigned threads = 0;
  unsigned row_words = 0;
  for (const unsigned words : coalesced.words) {
    threads += words == 0 ? 0 : team.size;
    row_words += words;
  }
  const unsigned thread = (coalesced.position * team.size) + team.member;
  const unsigned row = thread / row_words;
  const unsigned rows = threads / row_words;
  unsigned word = thread % row_words;
  Assignment found;
  int distance = -coalesced.position;
  for (const unsigned words : coalesced.words) {  // A fixed count keeps the array in registers.
    if (word < words) found = {row < rows, distance, {(row * words) + word, rows * words}};
    word -= words;  // After the match, `word` wraps around and stays large.
    ++distance;
  }
  return found;
}

}  // namespace twinmem::detail
