#include "pattern/halo.hpp"

#include <algorithm>

namespace twinmem::mpi::detail {

Halo::Halo(const Subgrid& grid, const Call& call, const FieldLayout& field)
    : corners_(grid.corners), reduces_(call.operation != Operation::Forward) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    depth_[axis] = std::min(grid.ghost[axis], call.depth);
    extra_[axis] = field.staggered[axis] ? 1 : 0;
  }
}

IndexBox Halo::owned(const std::array<int, 3>& cells) const {
  return {{}, {cells[0] + extra_[0], cells[1] + extra_[1], cells[2] + extra_[2]}};
}

IndexBox Halo::reach(const std::array<int, 3>& cells) const {
  IndexBox zone = owned(cells);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    zone.first[axis] -= depth_[axis];
    zone.end[axis] += depth_[axis];
  }
  return zone;
}

void Halo::ghosts_in(const IndexBox& zone, const std::array<int, 3>& cells,
                     std::vector<IndexBox>& parts) const {
  const IndexBox own = owned(cells);
  const IndexBox all = reach(cells);
  parts.clear();
  if (corners_) parts.push_back(zone & all);
  for (std::size_t axis = 0; axis < 3 && !corners_; ++axis) {
    IndexBox column = own;
    column.first[axis] = all.first[axis];
    column.end[axis] = all.end[axis];
    parts.push_back(zone & column);
  }
  cut_out(parts, own);
}

void Halo::shared_with(const Link& link, const std::array<int, 3>& cells,
                       std::vector<IndexBox>& parts) const {
  const IndexBox theirs = owned(link.cells).shifted(link.offset);
  ghosts_in(theirs, cells, parts);
  const IndexBox common = theirs & owned(cells);
  if (!reduces_ || common.empty()) return;
  parts.push_back(common);
  if (corners_) parts = {around(parts)};
}

}  // namespace twinmem::mpi::detail
