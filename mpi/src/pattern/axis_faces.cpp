#include "pattern/axis_faces.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace twinmem::mpi::detail {
namespace {

struct Face {
  double coordinate;
  double width;  ///< Holds the width of the narrowest box that has this face.
  bool is_wall;  ///< `is_wall` is true for both ends of the space, even on a periodic axis.
};

/// Returns the faces on one axis in increasing order, without duplicates.
std::vector<Face> distinct_faces(const ParticleSpace& space, std::size_t axis,
                                 std::span<const Bounds> boxes) {
  std::vector<Face> all;
  all.reserve(2 * (boxes.size() + 1));
  const auto add = [&](const Bounds& box, bool is_wall) {
    for (const double coordinate : {box.lower[axis], box.upper[axis]})
      all.push_back({coordinate, box.upper[axis] - box.lower[axis], is_wall});
  };
  add(space.bounds, true);
  for (const Bounds& box : boxes) add(box, false);
  std::ranges::sort(all, {}, &Face::coordinate);

  std::vector<Face> distinct;
  for (const Face& face : all) {
    if (distinct.empty() || distinct.back().coordinate != face.coordinate) distinct.push_back(face);
    distinct.back().width = std::min(distinct.back().width, face.width);
    distinct.back().is_wall |= face.is_wall;
  }
  return distinct;
}

/// Returns the magnitude of the numbers that the faces were computed from. A wall at 1e12 or beyond is taken
/// to mean an unbounded axis, and is ignored.
double scale_of(std::span<const Face> faces) {
  constexpr double unbounded = 1e12;
  double scale = 0;
  for (const Face& face : faces) {
    const double magnitude = std::abs(face.coordinate);
    if (std::isfinite(magnitude) && (!face.is_wall || magnitude < unbounded))
      scale = std::max(scale, magnitude);
  }
  return scale;
}

/// Returns how far apart rounding can have put two faces that were meant to coincide.
double rounding_error(const Face& lower, const Face& upper, double scale, std::size_t face_count) {
  const double magnitude = std::max(std::abs(lower.coordinate), std::abs(upper.coordinate));
  const auto is_integer = [](const Face& face) { return face.coordinate == std::trunc(face.coordinate); };
  // Even a float represents integers below 2^24 exactly.
  if (is_integer(lower) && is_integer(upper) && magnitude < 0x1p24) return 0;
  const auto may_be_float = [](const Face& face) {
    return face.is_wall || (std::abs(face.coordinate) <= std::numeric_limits<float>::max() &&
                            static_cast<float>(face.coordinate) == face.coordinate);
  };
  // A face may be the running sum of the widths below it, and each addition rounds.
  if (may_be_float(lower) && may_be_float(upper))
    return std::max(8.0, static_cast<double>(face_count) / 2) * std::numeric_limits<float>::epsilon() *
           std::max(magnitude, scale);
  // The factor 65536 allows for a face that is the running sum of 100,000 widths.
  return 65536 * std::numeric_limits<double>::epsilon() * std::max(magnitude, scale);
}

}  // namespace

AxisFaces::AxisFaces(const ParticleSpace& space, std::size_t axis, std::span<const Bounds> boxes) {
  // Limiting a group to a fraction of its narrowest box keeps every box from collapsing.
  constexpr double max_width_fraction = 1.0 / 16;
  const std::vector<Face> faces = distinct_faces(space, axis, boxes);
  const double scale = scale_of(faces);
  double narrowest = 0;  // Tracks the width of the narrowest box in the last group.
  for (std::size_t i = 0; i < faces.size(); ++i) {
    const Face& face = faces[i];
    narrowest = std::min(narrowest, face.width);
    // The comparisons are strict, so that an infinite face joins no other.
    if (i != 0 &&
        face.coordinate - faces[i - 1].coordinate < rounding_error(faces[i - 1], face, scale, faces.size()) &&
        face.coordinate - groups_.back().least < max_width_fraction * narrowest) {
      groups_.back().greatest = face.coordinate;
    } else {
      groups_.push_back({face.coordinate, face.coordinate});
      narrowest = face.width;
    }
  }
}

const AxisFaces::Group& AxisFaces::group_of(double face) const {
  return *std::ranges::lower_bound(groups_, face, {}, &Group::greatest);
}

}  // namespace twinmem::mpi::detail
