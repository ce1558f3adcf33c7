// Declares `PatchPlan`, the halo exchange for a structured grid with any number of patches on each rank.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include <twinmem/mpi/grid.hpp>
#include <twinmem/mpi/patch_field.hpp>
#include <twinmem/mpi/plan.hpp>
#include <twinmem/types.hpp>

namespace twinmem::mpi {

/// Exchanges halos among patches, which must not overlap and need not cover the domain. A ghost that lies
/// over any patch gets that patch's value, and other ghosts are left unchanged. Fields come from
/// `patch_field`. The first exchange after the plan is made or rebuilt waits for all ranks, and bad arguments
/// to that exchange throw on every rank.
class TWINMEM_EXPORT PatchPlan : public Plan {
 public:
  /// Makes a plan on `comm` in which this rank has the patches `mine` of `domain`. `options` selects the
  /// transport and the timeout. The call is collective, and throws `Error` on every rank if patches overlap
  /// or leave the domain, or if the ranks' domains differ.
  PatchPlan(MPI_Comm comm, const Domain& domain, std::span<const Patch> mine,
            const PlanOptions& options = {});

  /// Rebuilds the plan for this rank's new patches, `mine`, in the same domain. The plan keeps the
  /// communicator, the buffers and what is known of each peer. The call is collective, and no exchange may be
  /// in flight. If the call throws, it throws on every rank and leaves the plan unchanged.
  void rebuild(std::span<const Patch> mine);

  /// Returns the cells of this rank's patch number `patch` that a stencil of radius `depth` can update before
  /// the exchange ends, in the indices of a dense cell-centred array. Throws `Error` if there is no such
  /// patch.
  Box interior(std::size_t patch, std::optional<int> depth = {}) const;

  /// Returns the cells of the patch that are not in `interior(patch, depth)`, as boxes that do not overlap.
  std::vector<Box> shell(std::size_t patch, std::optional<int> depth = {}) const;

  /// Exchanges ids on the device and checks every ghost. The call is collective, and throws on every rank if
  /// a ghost is wrong.
  void self_test();

 private:
  Domain domain_;
};

}  // namespace twinmem::mpi
