#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <twinmem/mpi/particle_space.hpp>

namespace twinmem::mpi::detail {

/// The faces of all boxes on one axis, in groups that differ only by rounding. The ends of the space count as
/// faces. Its arithmetic can overflow and underflow harmlessly, so callers mask floating-point exceptions.
class AxisFaces {
 public:
  struct Group {
    double least;
    double greatest;
  };

  /// The boxes must not be empty.
  AxisFaces(const ParticleSpace& space, std::size_t axis, std::span<const Bounds> boxes);

  /// The group of one of the faces.
  const Group& group_of(double face) const;

 private:
  std::vector<Group> groups_;  // in increasing order
};

}  // namespace twinmem::mpi::detail
