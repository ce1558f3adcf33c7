#include <twinmem/mpi/halo_plan.hpp>

#include <fmt/core.h>

#include <algorithm>

#include "api/make_plan.hpp"
#include "api/neighbours.hpp"
#include "api/self_test.hpp"
#include "pattern/grid_pattern.hpp"

namespace twinmem::mpi {
namespace {

using detail::centre;
using detail::direction_strides;
using detail::no_rank;
constexpr std::string_view halo_plan_name = "HaloPlan";

using Point = std::array<int, 3>;

const detail::GridPattern& pattern_of(const detail::PlanState& plan) {
  return dynamic_cast<const detail::GridPattern&>(plan.pattern());
}

Box owned_box(const detail::GridPattern& pattern) {
  const Grid& grid = pattern.topology().own.grid;
  Box box = {.extents = pattern.points()};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    box.first[axis] = static_cast<std::size_t>(grid.ghost[axis]);
    box.count[axis] = static_cast<std::size_t>(grid.cells[axis]);
  }
  return box;
}

constexpr GlobalId untouched = -1;

GlobalId id_of(int rank, const Point& cells, const Point& cell) {
  constexpr GlobalId cells_a_rank = GlobalId{1} << 38U;
  return (rank * cells_a_rank) + (((GlobalId{cell[2]} * cells[1]) + cell[1]) * cells[0]) + cell[0];
}

/// What a cell, counted from the first owned one, should hold after an exchange. It uses none of the packing
/// code.
GlobalId expected_id(const detail::Topology& topology, int own_rank, const Point& cell, bool exchanged) {
  const auto id_in = [&](const detail::Link& link) {
    Point theirs = {};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const std::int64_t index = cell[axis] - link.offset[axis];
      if (index < 0 || index >= link.cells[axis]) return untouched;
      theirs[axis] = static_cast<int>(index);
    }
    return id_of(link.rank, link.cells, theirs);
  };
  GlobalId id = id_in({own_rank, {}, {}, topology.own.grid.cells});
  if (!exchanged) return id;
  for (const detail::Link& link : topology.links.all()) {
    if (id != untouched) break;
    id = id_in(link);
  }
  return id;
}

template <class Visit>
void for_each_cell(const Grid& grid, const Visit& visit) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (grid.cells[axis] == 0 && grid.ghost[axis] == 0) return;  // however long the others are
  }
  for (int z = -grid.ghost[2]; z < grid.cells[2] + grid.ghost[2]; ++z) {
    for (int y = -grid.ghost[1]; y < grid.cells[1] + grid.ghost[1]; ++y) {
      for (int x = -grid.ghost[0]; x < grid.cells[0] + grid.ghost[0]; ++x) visit(Point{x, y, z});
    }
  }
}

template <class FindTopology>
std::shared_ptr<detail::PlanState> make_halo_plan(MPI_Comm comm, const PlanOptions& options,
                                                  const FindTopology& find) {
  return detail::make_plan(comm, options, halo_plan_name, [&](const detail::PlanState& plan) {
    return std::make_unique<detail::GridPattern>(find(plan.comm()));
  });
}

}  // namespace

HaloPlan::HaloPlan(MPI_Comm cartesian, const Grid& grid, const PlanOptions& options)
    : Plan(make_halo_plan(cartesian, options, [&](const detail::Communicator& own) {
        return cartesian == MPI_COMM_NULL ? detail::custom_topology(own, grid, {})
                                          : detail::cartesian_topology(own, grid);
      })) {}

HaloPlan::HaloPlan(MPI_Comm comm, const Grid& grid, const std::vector<Neighbours>& axes,
                   const PlanOptions& options)
    : Plan(make_halo_plan(comm, options, [&](const detail::Communicator& own) {
        if (axes.empty()) throw Error("the neighbours of at least one axis are needed");
        return detail::custom_topology(own, grid, axes);
      })) {}

void detail::fail_to_make_halo_plan(MPI_Comm comm) {
  fail_on_every_rank(OwnedCommunicator(comm, halo_plan_name).get(), halo_plan_name);
}

Box HaloPlan::interior(std::optional<int> depth) const {
  const detail::GridPattern& pattern = pattern_of(state());
  const detail::Subdomain& subdomain = pattern.topology().own;
  const int radius = pattern.call({.depth = depth}).depth;
  Box box = owned_box(pattern);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto margin = [&](std::size_t direction) -> std::size_t {
      if (subdomain.neighbours[direction] == no_rank) return 0;
      return std::min(box.count[axis],
                      static_cast<std::size_t>(std::min(radius, subdomain.grid.ghost[axis])));
    };
    const std::size_t lower = margin(centre - direction_strides[axis]);
    box.first[axis] += lower;
    box.count[axis] -= lower;
    box.count[axis] -= margin(centre + direction_strides[axis]);
  }
  return box;
}

std::vector<Box> HaloPlan::shell(std::optional<int> depth) const {
  const Box inner = interior(depth);
  Box rest = owned_box(pattern_of(state()));
  std::vector<Box> boxes;
  // The slowest axis first, so that most of the shell has whole rows.
  for (std::size_t axis = 3; axis-- > 0;) {
    Box lower = rest;
    Box upper = rest;
    lower.count[axis] = inner.first[axis] - rest.first[axis];
    upper.first[axis] = inner.first[axis] + inner.count[axis];
    upper.count[axis] = rest.count[axis] - lower.count[axis] - inner.count[axis];
    for (const Box& box : {lower, upper}) {
      if (std::ranges::count(box.count, 0U) == 0) boxes.push_back(box);
    }
    rest.first[axis] = inner.first[axis];
    rest.count[axis] = inner.count[axis];
  }
  return boxes;
}

void HaloPlan::self_test() {
  const detail::Topology& topology = pattern_of(state()).topology();
  const int rank = state().comm().rank;
  detail::on_every_rank(state(), "self_test", [&] {
    const std::array<std::size_t, 3> points = pattern_of(state()).points();
    const std::size_t count = points[0] * points[1] * points[2];
    detail::require_room_for_ids(count);
    std::vector<GlobalId> ids;
    ids.reserve(count);
    for_each_cell(topology.own.grid,
                  [&](const Point& cell) { ids.push_back(expected_id(topology, rank, cell, false)); });
    detail::exchange_on_device(state(), ids);

    auto id = ids.begin();
    for_each_cell(topology.own.grid, [&](const Point& cell) {
      const GlobalId expected = expected_id(topology, rank, cell, true);
      if (*id != expected) {
        throw Error(fmt::format("cell ({}, {}, {}) holds the id {:#x}, not {:#x}. Its links: {}", cell[0],
                                cell[1], cell[2], *id, expected, explain()));
      }
      ++id;
    });
  });
}

}  // namespace twinmem::mpi
