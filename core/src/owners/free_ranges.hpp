#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/range_set.hpp"

namespace twinmem::detail {

/// Allocates ranges of numbers by best fit, and merges free neighbours. A call that fails changes nothing.
class FreeRanges {
 public:
  /// Returns the first of `size` consecutive numbers, or nothing if no free range is large enough.
  std::optional<std::size_t> allocate(std::size_t size, std::size_t alignment);
  /// Returns the merged free range that contains `range`.
  Range deallocate(Range range);
  /// `unused` must be exactly one of the free ranges.
  void remove(const Range& unused) noexcept;
  void remove_within(const Range& range) noexcept;

 private:
  void insert(const Range& unused);
  void replace(const Range& from, const Range& to) noexcept;

  std::map<std::size_t, std::size_t> ends_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
};

}  // namespace twinmem::detail
