#pragma once

#include <algorithm>
#include <cstddef>

namespace twinmem::detail {

/// Holds the bytes from `begin` up to, but not including, `end`.
struct Range {
  std::size_t begin;
  std::size_t end;

  std::size_t size() const { return end - begin; }
  bool overlaps(const Range& other) const { return begin < other.end && other.begin < end; }
  bool contains(const Range& other) const { return begin <= other.begin && other.end <= end; }
  Range clipped_to(const Range& other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  /// Returns the smallest range that holds both.
  Range joined_with(const Range& other) const {
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  bool operator==(const Range&) const = default;
};

}  // namespace twinmem::detail
