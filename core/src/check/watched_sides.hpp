#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/range_set.hpp"
#include "check/page_protection.hpp"
#include "check/side_comparison.hpp"

namespace twinmem::detail {

/// Keeps a block's `SideComparison` up to date by page protection. The first access to a **closed** page
/// compares the sides in a **window** around it, and **opens** the pages that hold no stale byte, until
/// `close`. A GPU's side is never protected, and the caller fetches its bytes. The class is not thread-safe.
class WatchedSides {
 public:
  struct Memory {
    std::byte* first;
    /// It is empty if the side cannot be protected.
    std::optional<PageProtection::OwnedEdges> edges;
  };

  /// With `simulated`, the device side is host memory.
  WatchedSides(const Memory& host, const Memory& device, std::size_t bytes, bool simulated);

  SideComparison& comparison() { return comparison_; }
  std::byte* first(Side side) const { return state(side).first; }
  /// Returns null for a side that is not protected.
  PageProtection* pages(Side side) { return state(side).pages ? &*state(side).pages : nullptr; }

  /// Compares whole words. `fetched` holds their bytes of a GPU's side, or is null.
  void compare(const Range& words, const std::byte* fetched = nullptr);
  /// Compares a range of a GPU's side that need not be whole words. The other bytes of its words may be in
  /// use.
  void compare_fetched(const Range& range, const std::byte* fetched);
  /// Compares wherever the host may have written since the last call.
  void compare_host_writes();
  /// Compares the bytes that cannot be protected, if any has been written.
  void compare_unwatched();
  /// Returns true if the bytes differ from what the last comparison saw.
  bool has_changed(Side side, const Range& range);
  /// Calls `read` while the host's bytes in `range` can be read.
  template <class Read>
  void read_host(const Range& range, const Read& read) {
    const Readable readable(pages(Side::Host), range);
    read(first(Side::Host));
  }

  /// Returns the window for an access, which doubles with each call until `close`.
  Range next_window(Side side, const Range& access);
  /// Returns the compared bytes around an access, unless the access reaches beyond them.
  std::optional<Range> compared_around(Side side, const Range& access) const;
  void set_compared(Side side, const Range& window) { state(side).compared.insert(window); }

  /// Opens the pages of `window`, but for those that hold stale bytes or any of `blocked`.
  void open_current_pages(Side side, const Range& window, PageAccess access, LaunchTime launch,
                          std::span<const Range> blocked);
  void open(Side side, const Range& range, PageAccess access, LaunchTime launch);
  /// Records that the range is about to be written, although its pages are not opened.
  void expect_write(Side side, const Range& range, LaunchTime launch);
  /// Records that the host overwrites the range after whatever the device has done so far.
  void expect_overwrite_on_host(const Range& range);
  /// With `unset`, the sync was the download of a mirror that had no values.
  void mark_synced(const Range& range, bool unset = false);
  /// The sides may differ in an ignored range. It starts as if both had just been written.
  void set_ignored(const Range& range, bool ignored);
  void close(Side side);
  /// Takes the place of `close`. The order of the two sides' next writes is then unknown on the open pages.
  void leave_open();

  /// Keeps the range's pages open until `end_call`, for a system call or for MPI.
  void open_for_call(Side side, const Range& range, bool permanently);
  void end_call(Side side, const Range& range);
  /// Returns the bytes that either side can write with no fault, whatever is closed.
  const RangeSet& unwatched() const { return unwatched_; }

 private:
  struct State {
    std::byte* first;
    std::optional<PageProtection> pages = {};
    RangeSet compared = {};
    unsigned windows = 0;
    bool any_open = true;
    std::vector<Range> opened_for_calls = {};
    RangeSet open_permanently = {};
  };

  /// Makes a range readable for a scope. Other threads may be writing it, so ThreadSanitizer ignores the
  /// reads.
  class Readable {
   public:
    Readable(PageProtection* pages, const Range& range);
    Readable(const Readable&) = delete;
    Readable& operator=(const Readable&) = delete;
    ~Readable();

   private:
    PageProtection* pages_;
    Range range_;
  };

  State& state(Side side) { return sides_[static_cast<std::size_t>(side)]; }
  const State& state(Side side) const { return sides_[static_cast<std::size_t>(side)]; }
  Range whole() const { return {0, bytes_}; }
  void lose_protection(Side side);
  void close(Side side, const Range& range);

  std::size_t bytes_;
  bool simulated_;
  std::array<State, 2> sides_;
  SideComparison comparison_;
  RangeSet unwatched_;
  RangeSet ignored_;
  RangeSet host_writes_;  // The host may have changed these bytes since they were compared.
  RangeSet host_later_;  // The next comparison with the device counts these bytes as overwritten by the host.
};

}  // namespace twinmem::detail
