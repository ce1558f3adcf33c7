#pragma once

#include <cstddef>
#include <cstdint>

#include "base/range_set.hpp"

namespace twinmem::detail {

/// The page protection of one array. Not thread-safe, and all of them share one lock.
class Protection {
 public:
  /// With `padded`, the rest of its last page is its own too. Otherwise only its whole pages can be
  /// protected.
  Protection(std::byte* first, std::size_t bytes, bool padded)
      : first_(first), bytes_(bytes), padded_(padded) {}
  Protection(const Protection&) = delete;
  Protection& operator=(const Protection&) = delete;
  ~Protection() { open(); }

  /// The array's bytes on the pages that `range` touches.
  Range around(const Range& range) const;
  /// For a `window` from `around`: its bytes that may not be touched, and those that may only be read. A page
  /// is protected as far as all of the array's bytes on it agree. It warns once if the process has no
  /// mappings to spare.
  void set(const Range& window, const RangeSet& forbidden, const RangeSet& read_only);
  void open() noexcept;
  bool covers(const void* address) const;

  /// Grows whenever any page's protection is set.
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
  RangeSet closed_;
  RangeSet readable_;
  std::size_t runs_ = 0;  // in both
  bool touched_ = false;  // since it was last opened
};

}  // namespace twinmem::detail
