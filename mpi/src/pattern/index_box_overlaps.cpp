#include "pattern/index_box_overlaps.hpp"

#include <algorithm>
#include <utility>

namespace twinmem::mpi::detail {
namespace {

BoundingBoxTree::BoundingBox inclusive_bounds(const IndexBox& box) {
  BoundingBoxTree::BoundingBox bounds;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    bounds.lower[axis] = static_cast<double>(box.first[axis]);
    bounds.upper[axis] = static_cast<double>(box.end[axis] - 1);
  }
  return bounds;
}

}  // namespace

IndexBoxOverlaps::IndexBoxOverlaps(std::span<const IndexBox> boxes) : boxes_(boxes) {
  constexpr std::size_t few_boxes = 64;
  if (boxes.size() <= few_boxes) return;
  std::vector<BoundingBoxTree::Leaf> leaves;
  for (std::uint32_t i = 0; i < boxes.size(); ++i) {
    if (!boxes[i].empty()) leaves.push_back({inclusive_bounds(boxes[i]), i});
  }
  tree_ = BoundingBoxTree(std::move(leaves));
}

std::span<const std::uint32_t> IndexBoxOverlaps::overlaps_of(const IndexBox& box, std::size_t count) {
  found_.clear();
  if (box.empty()) return found_;
  const auto consider = [&](std::uint32_t other) {
    if (other < count && !(boxes_[other] & box).empty()) found_.push_back(other);
  };
  if (tree_.nodes().empty()) {
    for (std::uint32_t other = 0; other < std::min(count, boxes_.size()); ++other) consider(other);
  } else {
    tree_.view().search(inclusive_bounds(box), consider);
    std::ranges::sort(found_);
  }
  return found_;
}

// A run of equal boxes gets consecutive passes and is searched only once, since such a run can be very long.
std::vector<std::size_t> assign_passes(std::span<const IndexBox> boxes, PassOrder order) {
  std::vector<IndexBox> distinct;
  std::vector<std::size_t> repeats;
  for (const IndexBox& box : boxes) {
    if (distinct.empty() || box != distinct.back()) {
      distinct.push_back(box);
      repeats.push_back(0);
    }
    ++repeats.back();
  }

  IndexBoxOverlaps overlaps(distinct);
  std::vector<std::size_t> first_passes(distinct.size());
  // `taken` holds the half-open ranges of passes that earlier overlapping boxes use.
  std::vector<std::pair<std::size_t, std::size_t>> taken;
  std::vector<std::size_t> passes;
  passes.reserve(boxes.size());
  for (std::size_t i = 0; i < distinct.size(); ++i) {
    taken.clear();
    for (const std::uint32_t other : overlaps.earlier_overlaps(i))
      taken.emplace_back(first_passes[other], first_passes[other] + repeats[other]);
    std::ranges::sort(taken);
    for (const auto& [first, end] : taken) {
      if (order == PassOrder::Any && first_passes[i] + repeats[i] <= first) break;
      first_passes[i] = std::max(first_passes[i], end);
    }
    for (std::size_t k = 0; k < repeats[i]; ++k) passes.push_back(first_passes[i] + k);
  }
  return passes;
}

}  // namespace twinmem::mpi::detail
