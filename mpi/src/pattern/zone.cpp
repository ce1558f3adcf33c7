#include "pattern/zone.hpp"

#include <functional>
#include <numeric>
#include <utility>

namespace twinmem::mpi::detail {
namespace {

/// Adds what the holes leave of a zone. It halves the zone until each half has few holes.
// NOLINTNEXTLINE(misc-no-recursion): 93 deep at most
void add_remainder(const Zone& zone, std::span<const Zone> all_holes, std::vector<Zone>& remainder) {
  constexpr std::size_t few_holes = 32;
  std::vector<Zone> holes;
  for (const Zone& hole : all_holes) {
    const Zone common = hole & zone;
    if (common == zone) return;
    if (!common.empty()) holes.push_back(common);
  }
  if (holes.size() <= few_holes) {
    std::vector parts = {zone};
    for (const Zone& hole : holes) cut_out(parts, hole);
    remainder.insert(remainder.end(), parts.begin(), parts.end());
    return;
  }
  const std::size_t axis = std::ranges::max({std::size_t{2}, std::size_t{1}, std::size_t{0}}, {},
                                            std::bind_front(&Zone::count, zone));
  Zone lower = zone;
  Zone upper = zone;
  lower.end[axis] = upper.first[axis] = std::midpoint(zone.first[axis], zone.end[axis]);
  add_remainder(lower, holes, remainder);
  add_remainder(upper, holes, remainder);
}

}  // namespace

void cut_out(std::vector<Zone>& zones, const Zone& hole) {
  for (std::size_t i = 0, given = zones.size(); i < given; ++i) {
    const Zone common = zones[i] & hole;
    if (common.empty()) continue;
    Zone rest = zones[i];
    zones[i] = {};
    for (std::size_t axis = 3; axis-- > 0;) {  // the slowest first, so that most parts have whole rows
      Zone below = rest;
      Zone above = rest;
      below.end[axis] = rest.first[axis] = common.first[axis];
      above.first[axis] = rest.end[axis] = common.end[axis];
      zones.insert(zones.end(), {below, above});
    }
  }
  std::erase_if(zones, std::mem_fn(&Zone::empty));
}

void cut_out(std::vector<Zone>& zones, std::span<const Zone> holes) {
  if (holes.empty()) return;
  std::vector<Zone> remainder;
  for (const Zone& zone : zones) {
    if (!zone.empty()) add_remainder(zone, holes, remainder);
  }
  zones = std::move(remainder);
}

std::vector<Zone> union_within(const Zone& whole, std::vector<Zone> parts) {
  // Cutting the largest parts first leaves the fewest pieces.
  std::ranges::sort(parts, std::greater(),
                    [](const Zone& part) { return part.count(0) * part.count(1) * part.count(2); });
  std::vector others = {whole};
  cut_out(others, parts);
  std::vector all = {whole};
  cut_out(all, others);
  return all;
}

Zone around(std::span<const Zone> zones) {
  Zone all = zones.empty() ? Zone{} : zones.front();
  for (const Zone& zone : zones) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      all.first[axis] = std::min(all.first[axis], zone.first[axis]);
      all.end[axis] = std::max(all.end[axis], zone.end[axis]);
    }
  }
  return all;
}

}  // namespace twinmem::mpi::detail
