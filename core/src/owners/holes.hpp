#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/range_set.hpp"

namespace twinmem::detail {

/// Free ranges of numbers, with neighbours merged, handed out by best fit. A call that fails changes nothing.
class Holes {
 public:
  /// The start of `size` numbers that were free.
  std::optional<std::size_t> take(std::size_t size, std::size_t alignment);
  /// Returns the hole that the range has become part of.
  Range give(Range range);
  /// `hole` is exactly one of them.
  void remove(const Range& hole) noexcept;
  void remove_within(const Range& range) noexcept;

 private:
  void insert(const Range& hole);
  void reshape(const Range& from, const Range& to) noexcept;

  std::map<std::size_t, std::size_t> ends_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
};

}  // namespace twinmem::detail
