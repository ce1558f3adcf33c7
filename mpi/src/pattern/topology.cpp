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

Link link_towards(std::size_t direction, int rank, const Grid& own, const Grid& theirs) {
  Link link = {rank, {}, {}, theirs.cells};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    link.hops[axis] = step_of(direction, axis);
    if (link.hops[axis] != 0) link.offset[axis] = link.hops[axis] < 0 ? -theirs.cells[axis] : own.cells[axis];
  }
  return link;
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
  Topology topology = {subdomain, Links(own_rank), {}};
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
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (step_of(direction, axis) != 0 && subdomain.grid.ghost[axis] == 0) rank = no_rank;
    }
    if (!subdomain.grid.corners && moved_axes(direction) > 1) rank = no_rank;
    if (rank != no_rank)
      topology.links.add(link_towards(direction, rank, subdomain.grid, found->second.front().grid));
  }
  if (!problem.empty()) throw Error(problem);
  return topology;
}

bool is_thin(const Topology& topology) {
  const Subdomain& own = topology.own;
  return std::ranges::any_of(std::array<std::size_t, 3>{0, 1, 2}, [&](std::size_t axis) {
    return own.neighbours[face(axis, -1)] != no_rank && own.neighbours[face(axis, 1)] != no_rank &&
           own.grid.cells[axis] <= own.grid.ghost[axis];
  });
}

std::vector<Link> reach_further(Topology& topology, const ByRank<Link>& theirs) {
  const Grid& grid = topology.own.grid;
  std::vector<Link> found;
  const auto look_through = [&](const Link& neighbour, std::size_t axis) {
    const auto letter = theirs.find(neighbour.rank);
    if (letter == theirs.end()) return;
    for (Link link : letter->second) {
      if (link.hops[axis] * neighbour.hops[axis] <= 0) continue;
      link.hops[axis] += neighbour.hops[axis];
      link.offset[axis] += neighbour.offset[axis];
      const std::int64_t gap =
          link.hops[axis] > 0 ? link.offset[axis] - grid.cells[axis] : -link.offset[axis] - link.cells[axis];
      // Cells just beyond the last ghost still share a staggered value with it.
      if (gap <= grid.ghost[axis] && topology.links.add(link)) found.push_back(link);
    }
  };
  const std::vector known(topology.links.all().begin(), topology.links.all().end());
  for (const Link& link : known) {
    if (link.is_far() || std::ranges::count(link.hops, 0) != 2) continue;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (link.hops[axis] != 0) look_through(link, axis);
    }
  }
  return found;
}

}  // namespace twinmem::mpi::detail
