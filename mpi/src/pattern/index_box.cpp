#include "pattern/index_box.hpp"

#include <functional>
#include <numeric>
#include <utility>

namespace twinmem::mpi::detail {
namespace {

/// Adds what the holes leave of a zone. It halves the zone until each half has few holes.
// NOLINTNEXTLINE(misc-no-recursion): 93 deep at most
void add_remainder(const IndexBox& zone, std::span<const IndexBox> all_holes,
                   std::vector<IndexBox>& remainder) {
  constexpr std::size_t few_holes = 32;
  std::vector<IndexBox> holes;
  for (const IndexBox& hole : all_holes) {
    const IndexBox common = hole & zone;
    if (common == zone) return;
    if (!common.empty()) holes.push_back(common);
  }
  if (holes.size() <= few_holes) {
    std::vector parts = {zone};
    for (const IndexBox& hole : holes) cut_out(parts, hole);
    remainder.insert(remainder.end(), parts.begin(), parts.end());
    return;
  }
  const std::size_t axis = std::ranges::max({std::size_t{2}, std::size_t{1}, std::size_t{0}}, {},
                                            std::bind_front(&IndexBox::count, zone));
  IndexBox lower = zone;
  IndexBox upper = zone;
  lower.end[axis] = upper.first[axis] = std::midpoint(zone.first[axis], zone.end[axis]);
  add_remainder(lower, holes, remainder);
  add_remainder(upper, holes, remainder);
}

}  // namespace

void cut_out(std::vector<IndexBox>& zones, const IndexBox& hole) {
  for (std::size_t i = 0, given = zones.size(); i < given; ++i) {
    const IndexBox common = zones[i] & hole;
    if (common.empty()) continue;
    IndexBox rest = zones[i];
    zones[i] = {};
    for (std::size_t axis = 3; axis-- > 0;) {  // the slowest first, so that most parts have whole rows
      IndexBox below = rest;
      IndexBox above = rest;
      below.end[axis] = rest.first[axis] = common.first[axis];
      above.first[axis] = rest.end[axis] = common.end[axis];
      zones.insert(zones.end(), {below, above});
    }
  }
  std::erase_if(zones, std::mem_fn(&IndexBox::empty));
}

void cut_out(std::vector<IndexBox>& zones, std::span<const IndexBox> holes) {
  if (holes.empty()) return;
  std::vector<IndexBox> remainder;
  for (const IndexBox& zone : zones) {
    if (!zone.empty()) add_remainder(zone, holes, remainder);
  }
  zones = std::move(remainder);
}

std::vector<IndexBox> union_within(const IndexBox& whole, std::vector<IndexBox> parts) {
  // Cutting the largest parts first leaves the fewest pieces.
  std::ranges::sort(parts, std::greater(),
                    [](const IndexBox& part) { return part.count(0) * part.count(1) * part.count(2); });
  std::vector others = {whole};
  cut_out(others, parts);
  std::vector all = {whole};
  cut_out(all, others);
  return all;
}

IndexBox around(std::span<const IndexBox> zones) {
  IndexBox all = zones.empty() ? IndexBox{} : zones.front();
  for (const IndexBox& zone : zones) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      all.first[axis] = std::min(all.first[axis], zone.first[axis]);
      all.end[axis] = std::max(all.end[axis], zone.end[axis]);
    }
  }
  return all;
}

}  // namespace twinmem::mpi::detail
