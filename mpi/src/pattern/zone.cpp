#include "pattern/zone.hpp"

#include <functional>

namespace twinmem::mpi::detail {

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
