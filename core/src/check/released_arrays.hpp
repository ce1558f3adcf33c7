#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

#include "check/mistakes.hpp"

namespace twinmem::detail {

/// Finds a read of an adopted array that was released while it was stale on the host. Its pages belong to the
/// program again, so they cannot stay protected. The releasing thread's debug registers watch one stale word
/// instead, until the word is first read or written. Four registers serve the last two such arrays, and Linux
/// may refuse them. The class is thread-safe.
class ReleasedArrays {
 public:
  explicit ReleasedArrays(Mistakes& mistakes) : mistakes_(mistakes) {}

  /// Reports `mistake` if the word at `address` is read before it is written.
  void watch(const void* address, const BlockName& block, const Mistake& mistake) noexcept;
  /// Stops watching memory that has been given a new use.
  void forget(const void* first, std::size_t bytes) noexcept;
  /// Handles the `SIGTRAP` that names the file descriptor `file`.
  void handle_signal(int file) noexcept;

 private:
  struct Watch {
    const void* address;
    std::uint64_t value;
    int accesses;  ///< This file raises the signal at a read or a write.
    int writes;    ///< This one counts the writes, since x86-64 cannot watch for reads alone.
    BlockName block;
    Mistake mistake;
  };

  static void stop(std::optional<Watch>& watch) noexcept;

  Mistakes& mistakes_;
  std::recursive_mutex mutex_;  // A hooked function takes it, whatever locks its caller holds.
  std::array<std::optional<Watch>, 2> watches_;
  std::size_t next_ = 0;
};

}  // namespace twinmem::detail
