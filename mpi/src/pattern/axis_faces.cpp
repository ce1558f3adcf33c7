#include "pattern/axis_faces.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace twinmem::mpi::detail {
namespace {

struct Face {
  double place;
  double width;  ///< of the narrowest box that has it
  bool is_wall;  ///< or an end of a periodic axis
};

/// Returns the faces on one axis in increasing order, without duplicates.
std::vector<Face> distinct_faces(const ParticleSpace& space, std::size_t axis,
                                 std::span<const Bounds> boxes) {
  std::vector<Face> all;
  all.reserve(2 * (boxes.size() + 1));
  const auto add = [&](const Bounds& box, bool is_wall) {
    for (const double place : {box.lower[axis], box.upper[axis]})
      all.push_back({place, box.upper[axis] - box.lower[axis], is_wall});
  };
  add(space.bounds, true);
  for (const Bounds& box : boxes) add(box, false);
  std::ranges::sort(all, {}, &Face::place);

  std::vector<Face> distinct;
  for (const Face& face : all) {
    if (distinct.empty() || distinct.back().place != face.place) distinct.push_back(face);
    distinct.back().width = std::min(distinct.back().width, face.width);
    distinct.back().is_wall |= face.is_wall;
  }
  return distinct;
}

/// The size of the numbers that the faces were computed from. A wall at 1e12 or beyond is taken to mean an
/// unbounded axis, and is ignored.
double scale_of(std::span<const Face> faces) {
  constexpr double distant = 1e12;
  double scale = 0;
  for (const Face& face : faces) {
    const double size = std::abs(face.place);
    if (std::isfinite(size) && (!face.is_wall || size < distant)) scale = std::max(scale, size);
  }
  return scale;
}

/// How far apart rounding can have put two faces that were meant to be one.
double rounding_error(const Face& lower, const Face& upper, double scale, std::size_t face_count) {
  const double size = std::max(std::abs(lower.place), std::abs(upper.place));
  const auto is_whole = [](const Face& face) { return face.place == std::trunc(face.place); };
  if (is_whole(lower) && is_whole(upper) && size < 0x1p24) return 0;  // even a float counts these exactly
  const auto may_be_float = [](const Face& face) {
    return face.is_wall || (std::abs(face.place) <= std::numeric_limits<float>::max() &&
                            static_cast<float>(face.place) == face.place);
  };
  // A face may be the running sum of the widths below it, and each addition rounds.
  if (may_be_float(lower) && may_be_float(upper))
    return std::max(8.0, static_cast<double>(face_count) / 2) * std::numeric_limits<float>::epsilon() *
           std::max(size, scale);
  // This allows for a face that is the running sum of 100,000 widths.
  return 65536 * std::numeric_limits<double>::epsilon() * std::max(size, scale);
}

}  // namespace

AxisFaces::AxisFaces(const ParticleSpace& space, std::size_t axis, std::span<const Bounds> boxes) {
  constexpr double most_of_a_width = 1.0 / 16;  // so that no box vanishes
  const std::vector<Face> faces = distinct_faces(space, axis, boxes);
  const double scale = scale_of(faces);
  double narrowest = 0;  // in the last group
  for (std::size_t i = 0; i < faces.size(); ++i) {
    const Face& face = faces[i];
    narrowest = std::min(narrowest, face.width);
    // The comparisons are strict, so that an infinite face joins no other.
    if (i != 0 && face.place - faces[i - 1].place < rounding_error(faces[i - 1], face, scale, faces.size()) &&
        face.place - groups_.back().least < most_of_a_width * narrowest) {
      groups_.back().greatest = face.place;
    } else {
      groups_.push_back({face.place, face.place});
      narrowest = face.width;
    }
  }
}

const AxisFaces::Group& AxisFaces::group_of(double face) const {
  return *std::ranges::lower_bound(groups_, face, {}, &Group::greatest);
}

}  // namespace twinmem::mpi::detail
