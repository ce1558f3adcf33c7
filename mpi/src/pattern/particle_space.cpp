#include "pattern/particle_space.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <utility>

#include <twinmem/error.hpp>

#include "pattern/axis_faces.hpp"

namespace twinmem::mpi::detail {
namespace {

constexpr double no_limit = std::numeric_limits<double>::infinity();

[[noreturn]] void throw_invalid_box(std::size_t index, const Bounds& box, const ParticleSpace& space,
                                    std::size_t axis) {
  throw Error(fmt::format("box {} goes from {} to {} on axis {}, which is no part of the space's {} to {}",
                          index, box.lower[axis], box.upper[axis], axis, space.bounds.lower[axis],
                          space.bounds.upper[axis]));
}

/// Returns the limits for `float` positions. A position that is clamped to a wall holds the `float` nearest
/// to the wall, which may lie outside the exact limits.
OwnerTrees::Limits limits_for_float(const OwnerTrees::Limits& exact, bool periodic) {
  constexpr double max_float = std::numeric_limits<float>::max();
  const auto nearest = [&](double value) {
    return static_cast<float>(std::clamp(value, -max_float, max_float));
  };
  const float first = nearest(exact.first);
  if (!periodic)
    return {std::min<double>(first, exact.first), std::max<double>(nearest(exact.last), exact.last)};
  return {first >= exact.first ? first : std::nextafter(first, std::numeric_limits<float>::infinity()),
          exact.last};
}

/// Holds each box twice: as it was given, and with every face snapped to the least coordinate of its
/// `AxisFaces::Group`.
struct TreeLeaves {
  std::vector<BoundingBoxTree::Leaf> given;
  std::vector<BoundingBoxTree::Leaf> snapped;
  bool differ = false;
  /// `invalid_on_other_rank` is true if another rank will throw, because its box leaves the space.
  bool invalid_on_other_rank = false;
};

/// Fills in one axis of the leaves and of the limits. A box that ends at an end of the space is extended to
/// the limit there, so that the limits alone decide whether a position is inside.
void fill_axis(std::span<const OwnedBox> all, const AxisFaces& faces, const ParticleSpace& space,
               std::size_t axis, int own_rank, TreeLeaves& leaves, OwnerTrees& trees) {
  const AxisFaces::Group& lowest = faces.group_of(space.bounds.lower[axis]);
  const AxisFaces::Group& highest = faces.group_of(space.bounds.upper[axis]);
  trees.for_double[axis] = space.periodic[axis]
                               ? OwnerTrees::Limits{space.bounds.lower[axis], space.bounds.upper[axis]}
                               : OwnerTrees::Limits{lowest.least, highest.greatest};
  trees.for_float[axis] = limits_for_float(trees.for_double[axis], space.periodic[axis]);
  const double least = std::min(trees.for_double[axis].first, trees.for_float[axis].first);

  for (std::size_t i = 0; i < all.size(); ++i) {
    const Bounds& box = all[i].bounds;
    const AxisFaces::Group& lower = faces.group_of(box.lower[axis]);
    const AxisFaces::Group& upper = faces.group_of(box.upper[axis]);
    if (&lower < &lowest || &upper > &highest) {
      if (std::cmp_equal(all[i].rank, own_rank)) throw_invalid_box(all[i].index, box, space, axis);
      leaves.invalid_on_other_rank = true;
    }
    BoundingBoxTree::BoundingBox& given = leaves.given[i].bounding_box;
    BoundingBoxTree::BoundingBox& snapped = leaves.snapped[i].bounding_box;
    given.lower[axis] = &lower == &lowest ? least : box.lower[axis];
    given.upper[axis] = &upper == &highest ? no_limit : box.upper[axis];
    snapped.lower[axis] = &lower == &lowest ? least : lower.least;
    snapped.upper[axis] = &upper == &highest ? no_limit : upper.least;
    leaves.differ |= given.lower[axis] != snapped.lower[axis] || given.upper[axis] != snapped.upper[axis];
  }
}

void check_no_overlap(const OwnedBox& box, const BoundingBoxTree::BoundingBox& bounding_box,
                      const BoundingBoxTree& all, const ParticleSpace& space) {
  bool found_itself = false;
  const auto overlaps = [&](const BoundingBoxTree::BoundingBox& other) {
    return bounding_box.overlaps(other);
  };
  all.view().search_where(overlaps, [&](std::uint32_t rank) {
    if (rank == box.rank && !std::exchange(found_itself, true)) return;
    const std::span corner(box.bounds.lower.data(), static_cast<std::size_t>(space.axes));
    throw Error(
        fmt::format("the box that starts at ({}) overlaps one of rank {}, by more than rounding explains",
                    fmt::join(corner, ", "), rank));
  });
}

}  // namespace

std::string describe(const ParticleSpace& space) {
  const DefaultFloatingPoint arithmetic;
  if (space.axes < 1 || space.axes > 3)
    throw Error(fmt::format("a space has 1 to 3 axes, not {}", space.axes));
  std::string signature =
      fmt::format("{} axes\nstrays {}\n", space.axes, space.drops_strays ? "dropped" : "refused");
  for (std::size_t axis = 0; axis < static_cast<std::size_t>(space.axes); ++axis) {
    const double lower = space.bounds.lower[axis];
    const double upper = space.bounds.upper[axis];
    const std::string line =
        fmt::format("{} axis {} from {} to {}", space.periodic[axis] ? "a periodic" : "a walled", axis,
                    lower + 0.0, upper + 0.0);  // Adding 0 turns -0 into 0.
    if (!std::isless(lower, upper) || (space.periodic[axis] && !std::isfinite(upper - lower)))
      throw Error(fmt::format("the space cannot have {}", line));
    signature += line + '\n';
  }
  return signature;
}

std::vector<OwnedBox> owned_boxes(std::span<const Bounds> boxes, const ParticleSpace& space, int rank) {
  const DefaultFloatingPoint arithmetic;
  std::vector<OwnedBox> owned;
  for (std::uint32_t i = 0; i < boxes.size(); ++i) {
    bool empty = false;
    for (std::size_t axis = 0; axis < static_cast<std::size_t>(space.axes); ++axis) {
      if (!std::islessequal(boxes[i].lower[axis], boxes[i].upper[axis]))
        throw_invalid_box(i, boxes[i], space, axis);
      empty = empty || boxes[i].lower[axis] == boxes[i].upper[axis];
    }
    if (!empty) owned.push_back({boxes[i], static_cast<std::uint32_t>(rank), i});
  }
  return owned;
}

OwnerTrees build_owner_trees(std::span<const OwnedBox> all, const ParticleSpace& space, int own_rank) {
  const DefaultFloatingPoint arithmetic;
  std::vector<Bounds> boxes;
  TreeLeaves leaves;
  for (const OwnedBox& box : all) {
    boxes.push_back(box.bounds);
    // Positions have the coordinate 0 on axes that the space does not use.
    leaves.given.push_back({{{}, {no_limit, no_limit, no_limit}}, box.rank});
  }
  leaves.snapped = leaves.given;
  OwnerTrees trees;
  for (std::size_t axis = 0; axis < static_cast<std::size_t>(space.axes); ++axis)
    fill_axis(all, AxisFaces(space, axis, boxes), space, axis, own_rank, leaves, trees);
  if (leaves.invalid_on_other_rank) return trees;

  trees.owners = BoundingBoxTree(std::move(leaves.given));
  if (leaves.differ) trees.owners_of_gaps = BoundingBoxTree(leaves.snapped);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (std::cmp_equal(all[i].rank, own_rank))
      check_no_overlap(all[i], leaves.snapped[i].bounding_box,
                       leaves.differ ? trees.owners_of_gaps : trees.owners, space);
  }
  return trees;
}

}  // namespace twinmem::mpi::detail
