#include "api/grid_plans.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <twinmem/mpi/patch_field.hpp>

#include "api/routes.hpp"
#include "api/self_test.hpp"
#include "pattern/grid_pattern.hpp"

namespace twinmem::mpi::detail {
namespace {

const Subgrid& grid_of(const PlanState& plan) {
  return dynamic_cast<const GridPattern&>(plan.pattern()).grid();
}

constexpr GlobalId untouched = -1;

/// Returns the id of `cell` if the linked patch has it. `cell` counts from the first cell of this rank's
/// patch.
GlobalId id_in(const Link& link, const Point& cell) {
  std::uint64_t id = 0;
  for (std::size_t axis = 3; axis-- > 0;) {
    const std::int64_t index = cell[axis] - link.offset[axis];
    if (index < 0 || index >= link.cells[axis]) return untouched;
    id = (id * static_cast<std::uint64_t>(link.cells[axis])) + static_cast<std::uint64_t>(index);
  }
  constexpr std::uint64_t cells_a_rank = std::uint64_t{1} << 38U;
  constexpr std::uint64_t scatter = 0x9e3779b97f4a7c15;  // This keeps the ids of patches far apart.
  id += (static_cast<std::uint64_t>(link.rank) * cells_a_rank) + (link.patch * scatter);
  return static_cast<GlobalId>(id % (std::uint64_t{1} << 63U));
}

/// Returns the id that a cell should hold after an exchange. This function uses none of the packing code.
GlobalId exchanged_id(const Subgrid& grid, const Link& own, const Point& cell) {
  int outside = 0;
  for (std::size_t axis = 0; axis < 3; ++axis)
    outside += cell[axis] < 0 || cell[axis] >= own.cells[axis] ? 1 : 0;
  if (outside == 0 || (outside > 1 && !grid.corners)) return id_in(own, cell);
  for (const Link& link : grid.patches[own.patch].links) {
    if (const GlobalId id = id_in(link, cell); id != untouched) return id;
  }
  return untouched;
}

/// Calls `visit` with each patch as a link to itself, and each of its cells and ghosts.
template <class Visit>
void for_each_cell(const Subgrid& grid, int rank, const Visit& visit) {
  const std::array<int, 3>& ghost = grid.ghost;
  for (std::uint32_t patch = 0; patch < grid.patches.size(); ++patch) {
    // The patch is empty, however long its other axes are.
    if (std::ranges::count(grid.points(patch), 0U) != 0) continue;
    const Link own = {rank, {}, {}, grid.patches[patch].cells, patch};
    for (int z = -ghost[2]; z < own.cells[2] + ghost[2]; ++z) {
      for (int y = -ghost[1]; y < own.cells[1] + ghost[1]; ++y) {
        for (int x = -ghost[0]; x < own.cells[0] + ghost[0]; ++x) visit(own, Point{x, y, z});
      }
    }
  }
}

}  // namespace

Box grid_interior(const PlanState& plan, std::size_t patch, std::optional<int> depth) {
  return grid_of(plan).interior(patch, plan.pattern().call({.depth = depth}).depth);
}

std::vector<Box> grid_shell(const PlanState& plan, std::size_t patch, std::optional<int> depth) {
  return grid_of(plan).shell(patch, plan.pattern().call({.depth = depth}).depth);
}

void test_grid(PlanState& plan) {
  const Subgrid& grid = grid_of(plan);
  const int rank = plan.comm().rank;
  plan.collective("self_test").run([&](Collective& collective) {
    std::vector<std::size_t> starts;
    std::size_t count = 0;
    for (std::size_t patch = 0; patch < grid.patches.size(); ++patch) {
      starts.push_back(count);
      const std::array<std::size_t, 3> points = grid.points(patch);
      count += points[0] * points[1] * points[2];
    }
    require_room_for_ids(count);
    std::vector<GlobalId> ids;
    ids.reserve(count);
    for_each_cell(grid, rank, [&](const Link& own, const Point& cell) { ids.push_back(id_in(own, cell)); });
    exchange_on_device(collective, plan, ids, Operation::Forward, [&](GlobalId* all) {
      std::vector<GlobalId*> arrays(starts.size());
      std::ranges::transform(starts, arrays.begin(), [&](std::size_t start) { return all + start; });
      return patch_field(arrays);
    });

    auto id = ids.begin();
    for_each_cell(grid, rank, [&](const Link& own, const Point& cell) {
      const GlobalId expected = exchanged_id(grid, own, cell);
      if (*id != expected) {
        throw Error(fmt::format("cell ({}, {}, {}) of patch {} holds the id {:#x}, not {:#x}. Its links: {}",
                                cell[0], cell[1], cell[2], own.patch, *id, expected, explain(plan.routes())));
      }
      ++id;
    });
  });
}

}  // namespace twinmem::mpi::detail
