#pragma once

#include <array>
#include <vector>

#include "pattern/field_layout.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// Which values of a field one call reads and writes around a patch of any size.
class Halo {
 public:
  Halo(const Subgrid& grid, const Call& call, const FieldLayout& field);

  /// A staggered value on the patch's boundary is its own, and its neighbour's too.
  IndexBox owned(const std::array<int, 3>& cells) const;
  /// Those, and the ghosts to the call's depth.
  IndexBox reach(const std::array<int, 3>& cells) const;

  /// Sets `parts` to the ghosts in a zone that the call takes in. They do not overlap.
  void ghosts_in(const IndexBox& zone, const std::array<int, 3>& cells, std::vector<IndexBox>& parts) const;
  /// The same for all that a patch exchanges with a link. A copy leaves the values that both own alone, and a
  /// reduction takes them in.
  void shared_with(const Link& link, const std::array<int, 3>& cells, std::vector<IndexBox>& parts) const;

 private:
  Point depth_ = {};
  Point extra_ = {};
  bool corners_;
  bool reduces_;
};

}  // namespace twinmem::mpi::detail
