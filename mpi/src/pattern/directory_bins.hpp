// A distributed directory finds the boxes that meet, although no rank knows all boxes. The domain is cut into
// bins a few boxes wide, and a hash assigns each bin to a directory rank. A box is sent to each directory
// rank that has a bin within its reach. Two boxes that meet therefore both arrive at the directory rank of
// the first point that they share, and that rank reports them.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "pattern/domain.hpp"

namespace twinmem::mpi::detail {

/// Holds, for each axis, the sum of the base-2 logarithms of the boxes' widths. The last element is the
/// number of boxes. The caller adds these up over all ranks.
using BoxSizes = std::array<std::int64_t, 4>;
void add_size(BoxSizes& sizes, const IndexBox& box);

class DirectoryBins {
 public:
  DirectoryBins(const Domain& domain, const BoxSizes& global_sizes, int ranks);

  /// Returns the directory rank of the bin that holds `point`, which may lie outside the domain.
  int rank_at(const Point& point) const;
  /// Returns the directory ranks of all points of `box`, and of its `end`.
  std::vector<int> ranks_near(const IndexBox& box) const;

 private:
  std::int64_t bin_at(std::size_t axis, std::int64_t index) const;
  int rank_of(const Point& bin) const;

  Domain domain_;
  Point bin_cells_ = {};
  int ranks_;
};

}  // namespace twinmem::mpi::detail
