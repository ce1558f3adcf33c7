#include "pattern/index_box_overlaps.hpp"

#include <algorithm>
#include <utility>

namespace twinmem::mpi::detail {
namespace {

BoundingBoxTree::BoundingBox bounding_box_of_values(const IndexBox& zone) {
  BoundingBoxTree::BoundingBox bounding_box;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    bounding_box.lower[axis] = static_cast<double>(zone.first[axis]);
    bounding_box.upper[axis] = static_cast<double>(zone.end[axis] - 1);
  }
  return bounding_box;
}

}  // namespace

IndexBoxOverlaps::IndexBoxOverlaps(std::span<const IndexBox> zones) : zones_(zones) {
  constexpr std::size_t few_zones = 64;
  if (zones.size() <= few_zones) return;
  std::vector<BoundingBoxTree::Leaf> leaves;
  for (std::uint32_t i = 0; i < zones.size(); ++i) {
    if (!zones[i].empty()) leaves.push_back({bounding_box_of_values(zones[i]), i});
  }
  tree_ = BoundingBoxTree(std::move(leaves));
}

std::span<const std::uint32_t> IndexBoxOverlaps::before(std::size_t i) {
  found_.clear();
  if (zones_[i].empty()) return found_;
  const auto consider = [&](std::uint32_t other) {
    if (other < i && !(zones_[other] & zones_[i]).empty()) found_.push_back(other);
  };
  if (tree_.nodes().empty()) {
    for (std::uint32_t other = 0; other < i; ++other) consider(other);
  } else {
    tree_.view().search(bounding_box_of_values(zones_[i]), consider);
    std::ranges::sort(found_);
  }
  return found_;
}

// Consecutive equal zones get consecutive passes and are searched as one, since there may be very many of
// them.
std::vector<std::size_t> assign_passes(std::span<const IndexBox> zones, PassOrder order) {
  std::vector<IndexBox> distinct;
  std::vector<std::size_t> repeats;
  for (const IndexBox& zone : zones) {
    if (distinct.empty() || zone != distinct.back()) {
      distinct.push_back(zone);
      repeats.push_back(0);
    }
    ++repeats.back();
  }

  IndexBoxOverlaps overlaps(distinct);
  std::vector<std::size_t> firsts(distinct.size());
  std::vector<std::pair<std::size_t, std::size_t>> taken;  // the first pass of each, and the end
  std::vector<std::size_t> passes;
  passes.reserve(zones.size());
  for (std::size_t i = 0; i < distinct.size(); ++i) {
    taken.clear();
    for (const std::uint32_t other : overlaps.before(i))
      taken.emplace_back(firsts[other], firsts[other] + repeats[other]);
    std::ranges::sort(taken);
    for (const auto& [first, end] : taken) {
      if (order == PassOrder::Any && firsts[i] + repeats[i] <= first) break;
      firsts[i] = std::max(firsts[i], end);
    }
    for (std::size_t k = 0; k < repeats[i]; ++k) passes.push_back(firsts[i] + k);
  }
  return passes;
}

}  // namespace twinmem::mpi::detail
