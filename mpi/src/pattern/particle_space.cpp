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

using twinmem::detail::services::MaskedFloatingPoint;

constexpr double no_limit = std::numeric_limits<double>::infinity();

[[noreturn]] void refuse_box(std::size_t index, const Bounds& box, const ParticleSpace& space,
                             std::size_t axis) {
  throw Error(fmt::format("box {} goes from {} to {} on axis {}, which is no part of the space's {} to {}",
                          index, box.lower[axis], box.upper[axis], axis, space.bounds.lower[axis],
                          space.bounds.upper[axis]));
}

/// A position that is clamped to a wall holds the `float` nearest to the wall, which may lie outside.
OwnerTrees::Limits limits_for_float(const OwnerTrees::Limits& exact, bool periodic) {
  constexpr double most = std::numeric_limits<float>::max();
  const auto nearest = [&](double value) { return static_cast<float>(std::clamp(value, -most, most)); };
  const float first = nearest(exact.first);
  if (!periodic)
    return {std::min<double>(first, exact.first), std::max<double>(nearest(exact.last), exact.last)};
  return {first >= exact.first ? first : std::nextafter(first, std::numeric_limits<float>::infinity()),
          exact.last};
}

/// Each box as it was given, and with every face moved to the least of its group.
struct BoundingBoxes {
  std::vector<BoundingBoxTree::Leaf> given;
  std::vector<BoundingBoxTree::Leaf> joined;
  bool differ = false;
  bool refused_elsewhere = false;  ///< another rank throws, because its box leaves the space
};

/// Fills in one axis of the bounding boxes and of the limits. A box that ends at an end of the space reaches
/// to the limits there, which alone say whether a position is inside.
void map_axis(std::span<const OwnedBox> all, const AxisFaces& faces, const ParticleSpace& space,
              std::size_t axis, int own_rank, BoundingBoxes& bounding_boxes, OwnerTrees& map) {
  const AxisFaces::Group& lowest = faces.group_of(space.bounds.lower[axis]);
  const AxisFaces::Group& highest = faces.group_of(space.bounds.upper[axis]);
  map.for_double[axis] = space.periodic[axis]
                             ? OwnerTrees::Limits{space.bounds.lower[axis], space.bounds.upper[axis]}
                             : OwnerTrees::Limits{lowest.least, highest.greatest};
  map.for_float[axis] = limits_for_float(map.for_double[axis], space.periodic[axis]);
  const double least = std::min(map.for_double[axis].first, map.for_float[axis].first);

  for (std::size_t i = 0; i < all.size(); ++i) {
    const Bounds& box = all[i].bounds;
    const AxisFaces::Group& lower = faces.group_of(box.lower[axis]);
    const AxisFaces::Group& upper = faces.group_of(box.upper[axis]);
    if (&lower < &lowest || &upper > &highest) {
      if (std::cmp_equal(all[i].rank, own_rank)) refuse_box(all[i].index, box, space, axis);
      bounding_boxes.refused_elsewhere = true;
    }
    BoundingBoxTree::BoundingBox& given = bounding_boxes.given[i].bounding_box;
    BoundingBoxTree::BoundingBox& joined = bounding_boxes.joined[i].bounding_box;
    given.lower[axis] = &lower == &lowest ? least : box.lower[axis];
    given.upper[axis] = &upper == &highest ? no_limit : box.upper[axis];
    joined.lower[axis] = &lower == &lowest ? least : lower.least;
    joined.upper[axis] = &upper == &highest ? no_limit : upper.least;
    bounding_boxes.differ |=
        given.lower[axis] != joined.lower[axis] || given.upper[axis] != joined.upper[axis];
  }
}

void refuse_overlaps(const OwnedBox& box, const BoundingBoxTree::BoundingBox& bounding_box,
                     const BoundingBoxTree& all, const ParticleSpace& space) {
  bool met_itself = false;
  const auto overlaps = [&](const BoundingBoxTree::BoundingBox& other) {
    return bounding_box.overlaps(other);
  };
  all.view().search_where(overlaps, [&](std::uint32_t rank) {
    if (rank == box.rank && !std::exchange(met_itself, true)) return;
    const std::span corner(box.bounds.lower.data(), static_cast<std::size_t>(space.axes));
    throw Error(
        fmt::format("the box that starts at ({}) overlaps one of rank {}, by more than rounding explains",
                    fmt::join(corner, ", "), rank));
  });
}

}  // namespace

std::string describe(const ParticleSpace& space) {
  const MaskedFloatingPoint masked;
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

std::vector<OwnedBox> owned_boxes(std::span<const Bounds> boxes, const ParticleSpace& space, int rank) {
  const MaskedFloatingPoint masked;
  std::vector<OwnedBox> owned;
  for (std::uint32_t i = 0; i < boxes.size(); ++i) {
    bool empty = false;
    for (std::size_t axis = 0; axis < static_cast<std::size_t>(space.axes); ++axis) {
      if (!std::islessequal(boxes[i].lower[axis], boxes[i].upper[axis])) refuse_box(i, boxes[i], space, axis);
      empty = empty || boxes[i].lower[axis] == boxes[i].upper[axis];
    }
    if (!empty) owned.push_back({boxes[i], static_cast<std::uint32_t>(rank), i});
  }
  return owned;
}

OwnerTrees map_owners(std::span<const OwnedBox> all, const ParticleSpace& space, int own_rank) {
  const MaskedFloatingPoint masked;
  std::vector<Bounds> boxes;
  BoundingBoxes bounding_boxes;
  for (const OwnedBox& box : all) {
    boxes.push_back(box.bounds);
    bounding_boxes.given.push_back({{{}, {no_limit, no_limit, no_limit}}, box.rank});  // ignored axes hold 0
  }
  bounding_boxes.joined = bounding_boxes.given;
  OwnerTrees map;
  for (std::size_t axis = 0; axis < static_cast<std::size_t>(space.axes); ++axis)
    map_axis(all, AxisFaces(space, axis, boxes), space, axis, own_rank, bounding_boxes, map);
  if (bounding_boxes.refused_elsewhere) return map;

  map.owners = BoundingBoxTree(std::move(bounding_boxes.given));
  if (bounding_boxes.differ) map.owners_of_gaps = BoundingBoxTree(bounding_boxes.joined);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (std::cmp_equal(all[i].rank, own_rank))
      refuse_overlaps(all[i], bounding_boxes.joined[i].bounding_box,
                      bounding_boxes.differ ? map.owners_of_gaps : map.owners, space);
  }
  return map;
}

}  // namespace twinmem::mpi::detail
