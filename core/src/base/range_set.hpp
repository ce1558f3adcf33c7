#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/range.hpp"

namespace twinmem::detail {

/// Holds ranges in order, and merges neighbours. They lie in short arrays, so that a hundred thousand still
/// fit in cache, where a tree's nodes would not. A range that is passed in must not be empty.
class RangeSet {
 public:
  bool empty() const { return leaves_.empty(); }
  bool overlaps(const Range& range) const;
  /// Returns the parts of the set that are inside `range`.
  std::vector<Range> within(const Range& range) const;

  void insert(const Range& range);
  void insert(const RangeSet& other);
  /// Inserts `other`, in a time that depends on the smaller set. `other` is left with some of the ranges of
  /// both, and if it throws, the two still hold all of them.
  void absorb(RangeSet& other);
  void erase(const Range& range);

 private:
  struct Leaf {
    std::size_t end;  // This is the end of the leaf's last range.
    std::vector<Range> ranges;
  };
  struct Position {
    std::size_t leaf;
    std::size_t index;
  };

  /// Returns the first range that ends at or after `offset`, or a position past the last leaf.
  Position first_reaching(std::size_t offset) const;
  /// Removes ranges from `from` on while they end by `limit`. Returns the position of what follows them.
  Position drop_until(Position from, std::size_t limit);
  void insert_at(Position position, const Range& range);
  Range& at(Position position) { return leaves_[position.leaf].ranges[position.index]; }
  void set_end(Position position, std::size_t end);

  std::vector<Leaf> leaves_;
};

}  // namespace twinmem::detail
