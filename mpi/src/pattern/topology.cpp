#include "pattern/topology.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <string>

namespace twinmem::mpi::detail {
namespace {

std::size_t moved_axes(std::size_t direction) {
  std::size_t count = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) count += step_of(direction, axis) != 0 ? 1U : 0U;
  return count;
}

std::string name_of(std::size_t direction) {
  return fmt::format("({}, {}, {})", step_of(direction, 0), step_of(direction, 1), step_of(direction, 2));
}

std::string own_problem(const Subdomain& subdomain) {
  const Grid& grid = subdomain.grid;
  double values = 1;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const double extent = grid.cells[axis] + (2.0 * grid.ghost[axis]);
    values *= extent;
    if (extent >= INT_MAX || values > static_cast<double>(max_field_bytes)) {
      return fmt::format(
          "{} x {} x {} cells with {}, {} and {} ghost layers are beyond the limits of 2^31 values on an "
          "axis and 2^44 in all",
          grid.cells[0], grid.cells[1], grid.cells[2], grid.ghost[0], grid.ghost[1], grid.ghost[2]);
    }
    if (grid.cells[axis] < 0 || grid.ghost[axis] < 0) {
      return fmt::format("axis {} has {} cells and {} ghosts; neither can be negative", axis,
                         grid.cells[axis], grid.ghost[axis]);
    }
    const bool exchanged =
        subdomain.neighbours[face(axis, -1)] != no_rank || subdomain.neighbours[face(axis, 1)] != no_rank;
    if (exchanged && grid.ghost[axis] > grid.cells[axis]) {
      return fmt::format("axis {} has {} ghost layers but only {} owned cells; use fewer ranks on that axis",
                         axis, grid.ghost[axis], grid.cells[axis]);
    }
  }
  return {};
}

std::string misfit(const Subdomain& own, std::size_t direction, const Subdomain* theirs, int own_rank) {
  const int rank = own.neighbours[direction];
  if (theirs == nullptr || theirs->neighbours[opposite(direction)] != own_rank) {
    return fmt::format(
        "rank {} is the neighbour towards {}, but does not have this rank as its neighbour towards {}", rank,
        name_of(direction), name_of(opposite(direction)));
  }
  if (theirs->grid.corners != own.grid.corners) {
    return fmt::format("corners is {}, but {} on rank {}", own.grid.corners, theirs->grid.corners, rank);
  }
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (theirs->grid.ghost[axis] != own.grid.ghost[axis]) {
      return fmt::format("axis {} has {} ghost layers, but {} on rank {}", axis, own.grid.ghost[axis],
                         theirs->grid.ghost[axis], rank);
    }
    if (step_of(direction, axis) == 0 && theirs->grid.cells[axis] != own.grid.cells[axis]) {
      return fmt::format("the face shared with rank {} has {} cells along axis {}, but {} on that rank", rank,
                         own.grid.cells[axis], axis, theirs->grid.cells[axis]);
    }
  }
  return {};
}

}  // namespace

Subdomain lone_subdomain(Grid grid, std::size_t axes) {
  for (std::size_t axis = axes; axis < 3; ++axis) {
    grid.cells[axis] = 1;
    grid.ghost[axis] = 0;
  }
  Subdomain subdomain = {grid, axes, {}};
  subdomain.neighbours.fill(no_rank);
  return subdomain;
}

void find_diagonals(Subdomain& subdomain, std::size_t moves, const ByRank<Subdomain>& others) {
  for (std::size_t direction = 0; direction < directions; ++direction) {
    for (std::size_t axis = 0; axis < 3 && moved_axes(direction) == moves; ++axis) {
      const int step = step_of(direction, axis);
      if (step == 0 || subdomain.neighbours[direction] != no_rank) continue;
      const auto through = others.find(subdomain.neighbours[face(axis, step)]);
      if (through == others.end()) continue;
      subdomain.neighbours[direction] =
          through->second.front().neighbours[direction + centre - face(axis, step)];
    }
  }
}

Topology fit_together(const Subdomain& subdomain, const ByRank<Subdomain>& others, int own_rank) {
  Topology topology = {subdomain, {}, {}};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    for (const int step : {-1, 1})
      topology.faces_joined[axis] += subdomain.neighbours[face(axis, step)] != no_rank ? 1 : 0;
  }
  std::string problem = own_problem(subdomain);
  for (std::size_t direction = 0; direction < directions && problem.empty(); ++direction) {
    int& rank = topology.own.neighbours[direction];
    if (rank == no_rank) continue;
    const auto found = others.find(rank);
    problem = misfit(subdomain, direction, found == others.end() ? nullptr : found->second.data(), own_rank);
    if (!problem.empty()) break;
    topology.neighbour_cells[direction] = found->second.front().grid.cells;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (step_of(direction, axis) != 0 && subdomain.grid.ghost[axis] == 0) rank = no_rank;
    }
    if (!subdomain.grid.corners && moved_axes(direction) > 1) rank = no_rank;
  }
  if (!problem.empty()) throw Error(problem);
  return topology;
}

}  // namespace twinmem::mpi::detail
