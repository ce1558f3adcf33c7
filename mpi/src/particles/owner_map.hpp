#pragma once

#include <span>

#include <twinmem/mpi/particle_space.hpp>

#include "comm/collective.hpp"
#include "core/runtime.hpp"
#include "exchange/arguments.hpp"
#include "pattern/particle_space.hpp"

namespace twinmem::mpi::detail {

/// Holds every rank's boxes of a `ParticleSpace`, and so maps a position to the rank that owns it.
class OwnerMap {
 public:
  /// Throws `Error` if the ranks' spaces differ, or if boxes overlap or leave the space.
  OwnerMap(Collective& collective, const ParticleSpace& space, std::span<const Bounds> mine);

  const ParticleSpace& space() const { return space_; }
  /// Returns true if an axis is periodic.
  bool wraps() const;

  /// Returns a partition that reads these positions, and the boxes on the same side. Throws `Error` if they
  /// are no positions in this space.
  Partition partition_of(const Arguments& positions, int device);

 private:
  ParticleSpace space_;
  OwnerTrees map_;
  ScratchMemory owners_on_device_;
  ScratchMemory gaps_on_device_;
};

}  // namespace twinmem::mpi::detail
