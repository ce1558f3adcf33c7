#pragma once

#include <cstddef>
#include <cstdint>

#include "base/range_set.hpp"

namespace twinmem::detail {

/// Sets the page protection of one array with `mprotect`. All objects share counters, so every call needs the
/// checker's lock.
class PageProtection {
 public:
  /// With `padded`, the array owns the rest of its last page. Otherwise only pages that lie wholly inside the
  /// array can be protected.
  PageProtection(std::byte* first, std::size_t bytes, bool padded)
      : first_(first), bytes_(bytes), padded_(padded) {}
  PageProtection(const PageProtection&) = delete;
  PageProtection& operator=(const PageProtection&) = delete;
  ~PageProtection() { unprotect(); }

  /// Returns the array's bytes on the pages that `range` touches.
  Range round_to_pages(const Range& range) const;
  /// Sets which bytes of `window` may not be accessed, and which may only be read. The window comes from
  /// `round_to_pages`. A page gets the strictest protection that all of the array's bytes on it allow. It
  /// warns once if the process has no memory mappings to spare.
  void set(const Range& window, const RangeSet& forbidden, const RangeSet& read_only);
  void unprotect() noexcept;
  bool covers(const void* address) const;

  /// Returns the number of `mprotect` calls by all objects.
  static std::uint64_t changes();

 private:
  // Pages are given as offsets from the array's first byte.

  Range pages_inside(const Range& range) const;
  RangeSet pages_inside(const RangeSet& set) const;
  std::size_t runs_touching(const Range& pages) const;
  bool protect(const Range& pages, int access) noexcept;

  std::byte* first_;
  std::size_t bytes_;
  bool padded_;
  RangeSet no_access_;
  RangeSet read_only_;
  std::size_t runs_ = 0;          // It counts the runs of pages in both sets.
  bool maybe_protected_ = false;  // `mprotect` has been called since the last `unprotect`.
};

}  // namespace twinmem::detail
