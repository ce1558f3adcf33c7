#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tracking/range_set.hpp"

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

  /// Bytes that may not be touched, and bytes that may only be read. A page is protected as far as all of the
  /// array's bytes on it agree.
  void set(const RangeSet& forbidden, const RangeSet& read_only);
  void open() noexcept;
  bool covers(const void* address) const;

  /// Grows whenever any page's protection is set.
  static std::uint64_t changes();

 private:
  /// Offsets from the array's first byte.
  struct Run {
    Range pages;
    int access;
    bool operator==(const Run&) const = default;
  };

  std::vector<Range> pages_within(const RangeSet& set) const;
  bool protect(const Range& pages, int access) const noexcept;

  std::byte* first_;
  std::size_t bytes_;
  bool padded_;
  std::vector<Run> runs_;
};

}  // namespace twinmem::detail
