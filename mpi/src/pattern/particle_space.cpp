#include "pattern/particle_space.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <cmath>
#include <cstddef>
#include <limits>
#include <utility>

#include <twinmem/error.hpp>

namespace twinmem::mpi::detail {
namespace {

double last_below(double face) {
  using Limits = std::numeric_limits<double>;
  const double last = std::nextafter(face, -Limits::infinity());
  return last < face ? last : -Limits::min();  // a program linked with -ffast-math takes denormals for zero
}

}  // namespace

std::string describe(const ParticleSpace& space) {
  if (space.axes < 1 || space.axes > 3)
    throw Error(fmt::format("a space has 1 to 3 axes, not {}", space.axes));
  std::string text =
      fmt::format("{} axes\nstrays {}\n", space.axes, space.drops_strays ? "dropped" : "refused");
  for (std::size_t axis = 0; axis < static_cast<std::size_t>(space.axes); ++axis) {
    const double lower = space.bounds.lower[axis];
    const double upper = space.bounds.upper[axis];
    const std::string line =
        fmt::format("{} axis {} from {} to {}", space.periodic[axis] ? "a periodic" : "a walled", axis,
                    lower + 0.0, upper + 0.0);  // adding makes -0 into 0
    if (!std::isless(lower, upper) || (space.periodic[axis] && !std::isfinite(upper - lower)))
      throw Error(fmt::format("the space cannot have {}", line));
    text += line + '\n';
  }
  return text;
}

std::vector<HullTree::Leaf> leaves_of(std::span<const Bounds> boxes, const ParticleSpace& space, int rank) {
  std::vector<HullTree::Leaf> leaves;
  for (std::size_t i = 0; i < boxes.size(); ++i) {
    HullTree::Leaf leaf = {{}, static_cast<std::uint32_t>(rank)};
    bool empty = false;
    for (std::size_t axis = 0; axis < static_cast<std::size_t>(space.axes); ++axis) {
      const double lower = boxes[i].lower[axis];
      const double upper = boxes[i].upper[axis];
      const bool inside =
          space.bounds.lower[axis] <= lower && lower <= upper && upper <= space.bounds.upper[axis];
      if (!inside) {
        throw Error(
            fmt::format("box {} goes from {} to {} on axis {}, which is no part of the space's {} to {}", i,
                        lower, upper, axis, space.bounds.lower[axis], space.bounds.upper[axis]));
      }
      empty = empty || lower == upper;
      const bool on_wall = !space.periodic[axis] && upper == space.bounds.upper[axis];
      leaf.hull.lower[axis] = lower;
      leaf.hull.upper[axis] = on_wall ? upper : last_below(upper);
    }
    if (!empty) leaves.push_back(leaf);
  }
  return leaves;
}

void refuse_overlaps(std::span<const HullTree::Leaf> own, const HullTree& all, const ParticleSpace& space) {
  for (const HullTree::Leaf& leaf : own) {
    bool met_itself = false;
    all.view().search(leaf.hull, [&](std::uint32_t rank) {
      if (rank == leaf.item && !std::exchange(met_itself, true)) return;
      const std::span corner(leaf.hull.lower, static_cast<std::size_t>(space.axes));
      throw Error(fmt::format(
          "the box that starts at ({}) overlaps one of rank {}; neighbours need the same number for a face",
          fmt::join(corner, ", "), rank));
    });
  }
}

}  // namespace twinmem::mpi::detail
