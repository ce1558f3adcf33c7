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

/// Halo exchange among any number of patches on each rank. They do not overlap, and need not cover the
/// domain. A ghost that lies over any patch gets its value, and others are left alone. Fields come from
/// `patch_field`. The first exchange after it is made or rebuilt waits for all ranks, and bad arguments to
/// that one throw on all.
class TWINMEM_EXPORT PatchPlan : public Plan {
 public:
  /// Collective. Throws `Error` on every rank if patches overlap or leave the domain, or domains differ.
  PatchPlan(MPI_Comm comm, const Domain& domain, std::span<const Patch> mine,
            const PlanOptions& options = {});

  /// For new patches in the same domain, keeping the communicator, the buffers and what is known of each
  /// peer. Collective, with no exchange in flight. If it throws, it does so on every rank and the plan is as
  /// it was.
  void rebuild(std::span<const Patch> mine);

  /// The cells of one of this rank's patches that a stencil of radius `depth` can update before the exchange
  /// ends, in the indices of a dense cell-centred array. Throws `Error` if there is no such patch.
  Box interior(std::size_t patch, std::optional<int> depth = {}) const;

  /// Its other cells, as boxes that do not overlap.
  std::vector<Box> shell(std::size_t patch, std::optional<int> depth = {}) const;

  /// Exchanges ids on the device and checks every ghost. Collective; throws on every rank if one is wrong.
  void self_test();

 private:
  Domain domain_;
};

}  // namespace twinmem::mpi
