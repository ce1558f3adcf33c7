#include "pattern/surface.hpp"

#include <algorithm>

namespace twinmem::mpi::detail {
namespace {

bool lies_beside(const LinkedPatch& patch, const Link& link, std::size_t axis) {
  return link.hops[axis] == 0 && link.cells[axis] != 0 && patch.cells[axis] != 0;
}

}  // namespace

bool has_uneven_layers(const Subgrid& grid, std::size_t axis) {
  return std::ranges::any_of(grid.patches, [&](const LinkedPatch& patch) {
    return std::ranges::any_of(patch.links, [&](const Link& link) {
      return lies_beside(patch, link, axis) && link.offset[axis] != 0;
    });
  });
}

Subgrid surface_of(const Subgrid& grid, const std::array<bool, 3>& missing) {
  Subgrid surface = grid;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!missing[axis]) continue;
    surface.ghost[axis] = 0;
    for (LinkedPatch& patch : surface.patches) {
      std::erase_if(patch.links, [&](const Link& link) { return !lies_beside(patch, link, axis); });
      for (Link& link : patch.links) link.cells[axis] = 1;
      std::ranges::sort(patch.links, {}, &Link::order);
      if (patch.cells[axis] == 0) patch.duplicate_of.reset();
      patch.cells[axis] = 1;
      patch.walls[axis] = {};
    }
  }
  return surface;
}

}  // namespace twinmem::mpi::detail
