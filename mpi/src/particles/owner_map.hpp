#pragma once

#include <span>

#include <twinmem/mpi/particle_space.hpp>

#include "comm/communicator.hpp"
#include "exchange/arguments.hpp"
#include "pattern/particle_space.hpp"
#include "services/launches.hpp"
#include "services/scratch.hpp"

namespace twinmem::mpi::detail {

/// Every rank's boxes of a `ParticleSpace`, which say who owns a position.
class OwnerMap {
 public:
  /// Collective, inside `collectively`. Throws `Error` if spaces differ, or boxes overlap or leave theirs.
  OwnerMap(const Communicator& comm, const ParticleSpace& space, std::span<const Bounds> mine);

  const ParticleSpace& space() const { return space_; }
  bool wraps() const;

  /// One that reads these positions, and the boxes on the same side. Throws `Error` if they are no positions
  /// in this space.
  Partition partition_of(const Arguments& positions, int device);

 private:
  ParticleSpace space_;
  OwnerTrees map_;
  ScratchMemory owners_on_device_;
  ScratchMemory gaps_on_device_;
};

}  // namespace twinmem::mpi::detail
