// Groups the faces of a particle space's boxes whose coordinates differ only by rounding.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <twinmem/mpi/particle_space.hpp>

namespace twinmem::mpi::detail {

/// Holds the faces of all boxes on one axis, in groups that differ only by rounding. The two ends of the
/// space count as faces. The arithmetic can overflow and underflow harmlessly, so callers mask floating-point
/// exceptions.
class AxisFaces {
 public:
  struct Group {
    double least;
    double greatest;
  };

  /// Requires that no box in `boxes` is empty.
  AxisFaces(const ParticleSpace& space, std::size_t axis, std::span<const Bounds> boxes);

  /// Returns the group that contains `face`, which must be a face of a box or an end of the space.
  const Group& group_of(double face) const;

 private:
  std::vector<Group> groups_;  // The groups are sorted by coordinate.
};

}  // namespace twinmem::mpi::detail
