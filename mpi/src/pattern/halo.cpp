#include "pattern/halo.hpp"

#include <algorithm>

namespace twinmem::mpi::detail {

Point depths_of(const Subgrid& grid, const Call& call) {
  Point depths = {};
  for (std::size_t axis = 0; axis < 3; ++axis)
    depths[axis] = call.axes[axis] ? std::min(grid.ghost[axis], call.depth) : 0;
  return depths;
}

Halo::Halo(const Subgrid& grid, const Call& call, const FieldLayout& field)
    : depth_(depths_of(grid, call)), corners_(grid.corners), reduces_(call.operation != Operation::Forward) {
  for (std::size_t axis = 0; axis < 3; ++axis) stagger_[axis] = field.staggered[axis] ? 1 : 0;
}

IndexBox Halo::owned(const std::array<int, 3>& cells) const {
  return {{}, {cells[0] + stagger_[0], cells[1] + stagger_[1], cells[2] + stagger_[2]}};
}

IndexBox Halo::with_ghosts(const std::array<int, 3>& cells) const {
  IndexBox box = owned(cells);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    box.first[axis] -= depth_[axis];
    box.end[axis] += depth_[axis];
  }
  return box;
}

void Halo::ghosts_in(const IndexBox& box, const std::array<int, 3>& cells,
                     std::vector<IndexBox>& parts) const {
  const IndexBox own = owned(cells);
  const IndexBox all = with_ghosts(cells);
  parts.clear();
  if (corners_) parts.push_back(box & all);
  for (std::size_t axis = 0; axis < 3 && !corners_; ++axis) {
    IndexBox column = own;
    column.first[axis] = all.first[axis];
    column.end[axis] = all.end[axis];
    parts.push_back(box & column);
  }
  subtract(parts, own);
}

void Halo::exchanged_with(const Link& link, const std::array<int, 3>& cells,
                          std::vector<IndexBox>& parts) const {
  const IndexBox neighbour = owned(link.cells).shifted(link.offset);
  ghosts_in(neighbour, cells, parts);
  const IndexBox common = neighbour & owned(cells);
  if (!reduces_ || common.empty()) return;
  parts.push_back(common);
  if (corners_) parts = {enclosing_box(parts)};
}

}  // namespace twinmem::mpi::detail
