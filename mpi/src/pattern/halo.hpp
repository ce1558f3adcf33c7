// Computes which values of a field one call reads and writes around a patch of a structured grid.
#pragma once

#include <array>
#include <vector>

#include "pattern/call.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// Returns the number of ghost layers that the call exchanges on each axis.
Point depths_of(const Subgrid& grid, const Call& call);

/// Describes the halo of one field in one call. Each method takes the size of a patch as `cells`.
class Halo {
 public:
  Halo(const Subgrid& grid, const Call& call, const FieldLayout& field);

  /// Returns the values that the patch owns. A staggered value on the patch's boundary belongs to both the
  /// patch and its neighbour.
  IndexBox owned(const std::array<int, 3>& cells) const;
  /// Returns the owned values together with the ghosts up to the call's depth.
  IndexBox with_ghosts(const std::array<int, 3>& cells) const;

  /// Sets `parts` to disjoint boxes that cover the ghosts in `box` that the call exchanges.
  void ghosts_in(const IndexBox& box, const std::array<int, 3>& cells, std::vector<IndexBox>& parts) const;
  /// Sets `parts` to disjoint boxes that cover the patch's ghosts that the neighbour in `link` owns. For a
  /// reduction, the boxes also cover the values that both patches own.
  void exchanged_with(const Link& link, const std::array<int, 3>& cells, std::vector<IndexBox>& parts) const;

 private:
  Point depth_;
  /// `stagger_` is 1 on each axis on which the field is staggered, and otherwise 0.
  Point stagger_ = {};
  bool corners_;
  bool reduces_;
};

}  // namespace twinmem::mpi::detail
