#include "pattern/topology.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <string>
#include <utility>

namespace twinmem::mpi::detail {
namespace {

std::size_t count_stepped_axes(std::size_t direction) {
  std::size_t count = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) count += step_of(direction, axis) != 0 ? 1U : 0U;
  return count;
}

std::string direction_name(std::size_t direction) {
  return fmt::format("({}, {}, {})", step_of(direction, 0), step_of(direction, 1), step_of(direction, 2));
}

WalledFaces walled_faces(const Subdomain& subdomain) {
  WalledFaces walled = {};
  for (std::size_t axis = 0; axis < 3; ++axis)
    walled[axis] = {subdomain.neighbours[face(axis, -1)] == no_rank,
                    subdomain.neighbours[face(axis, 1)] == no_rank};
  return walled;
}

/// Returns the nearest wall on each side of `axis`. A wall is a face of this rank, or of a linked rank in
/// line with this rank.
Walls walls_on(const Topology& topology, std::size_t axis) {
  Walls walls;
  const auto update_walls = [&](const Link& link) {
    const std::int64_t first = link.offset[axis];
    const std::int64_t end = first + link.cells[axis];
    if (link.hops[axis] <= 0 && link.walled[axis][0]) walls[0] = std::max(first, walls[0].value_or(first));
    if (link.hops[axis] >= 0 && link.walled[axis][1]) walls[1] = std::min(end, walls[1].value_or(end));
  };
  update_walls({no_rank, {}, {}, topology.own.grid.cells, 0, topology.walled});
  for (const Link& link : topology.links.all()) {
    if (link.hops[(axis + 1) % 3] == 0 && link.hops[(axis + 2) % 3] == 0) update_walls(link);
  }
  return walls;
}

/// Returns the reason why the neighbour in `direction` does not match this rank, or an empty string if it
/// matches.
std::string mismatch_error(const Subdomain& own, std::size_t direction, const Subdomain* other,
                           int own_rank) {
  const int rank = own.neighbours[direction];
  if (other == nullptr || other->neighbours[opposite(direction)] != own_rank) {
    return fmt::format(
        "rank {} is the neighbour towards {}, but does not have this rank as its neighbour towards {}", rank,
        direction_name(direction), direction_name(opposite(direction)));
  }
  if (other->grid.corners != own.grid.corners) {
    return fmt::format("corners is {}, but {} on rank {}", own.grid.corners, other->grid.corners, rank);
  }
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (other->grid.ghost[axis] != own.grid.ghost[axis]) {
      return fmt::format("axis {} has {} ghost layers, but {} on rank {}", axis, own.grid.ghost[axis],
                         other->grid.ghost[axis], rank);
    }
    if (step_of(direction, axis) == 0 && other->grid.cells[axis] != own.grid.cells[axis]) {
      return fmt::format("the face shared with rank {} has {} cells along axis {}, but {} on that rank", rank,
                         own.grid.cells[axis], axis, other->grid.cells[axis]);
    }
  }
  return {};
}

Link link_towards(std::size_t direction, int rank, const Grid& own, const Subdomain& other) {
  Link link = {rank, {}, {}, other.grid.cells, 0, walled_faces(other)};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    link.hops[axis] = step_of(direction, axis);
    if (link.hops[axis] != 0) link.offset[axis] = link.hops[axis] < 0 ? -link.cells[axis] : own.cells[axis];
  }
  return link;
}

}  // namespace

Subdomain subdomain_without_neighbours(Grid grid, std::size_t axes) {
  for (std::size_t axis = axes; axis < 3; ++axis) {
    grid.cells[axis] = 1;
    grid.ghost[axis] = 0;
  }
  Subdomain subdomain = {grid, axes, {}};
  subdomain.neighbours.fill(no_rank);
  return subdomain;
}

void find_diagonals(Subdomain& subdomain, std::size_t axis_count, const ByRank<Subdomain>& others) {
  for (std::size_t direction = 0; direction < directions; ++direction) {
    for (std::size_t axis = 0; axis < 3 && count_stepped_axes(direction) == axis_count; ++axis) {
      const int step = step_of(direction, axis);
      if (step == 0 || subdomain.neighbours[direction] != no_rank) continue;
      const auto face_neighbour = others.find(subdomain.neighbours[face(axis, step)]);
      if (face_neighbour == others.end()) continue;
      subdomain.neighbours[direction] =
          face_neighbour->second.front().neighbours[direction + centre - face(axis, step)];
    }
  }
}

Topology build_topology(const Subdomain& subdomain, const ByRank<Subdomain>& others, int own_rank) {
  Topology topology = {subdomain, Links(own_rank), walled_faces(subdomain)};
  std::string problem = size_error(subdomain.grid.cells, subdomain.grid.ghost);
  for (std::size_t direction = 0; direction < directions && problem.empty(); ++direction) {
    int& rank = topology.own.neighbours[direction];
    if (rank == no_rank) continue;
    const auto found = others.find(rank);
    problem = mismatch_error(subdomain, direction, found == others.end() ? nullptr : found->second.data(),
                             own_rank);
    if (!problem.empty()) break;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (step_of(direction, axis) != 0 && subdomain.grid.ghost[axis] == 0) rank = no_rank;
    }
    if (!subdomain.grid.corners && count_stepped_axes(direction) > 1) rank = no_rank;
    if (rank != no_rank)
      topology.links.add(link_towards(direction, rank, subdomain.grid, found->second.front()));
  }
  if (!problem.empty()) throw Error(problem);
  return topology;
}

std::vector<Link> extend_links(Topology& topology, const ByRank<Link>& neighbour_links) {
  const Grid& grid = topology.own.grid;
  std::vector<Link> found;
  const auto extend_through = [&](const Link& neighbour, std::size_t axis) {
    const auto message = neighbour_links.find(neighbour.rank);
    if (message == neighbour_links.end()) return;
    for (Link link : message->second) {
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
      if (link.hops[axis] != 0) extend_through(link, axis);
    }
  }
  return found;
}

bool lacks_link_of_face_neighbour(const Subgrid& grid, std::size_t axis,
                                  const ByRank<Link>& neighbour_links) {
  if (!grid.corners) return false;  // `subgrid_of` has already handled grids without corners.
  const LinkedPatch& own = grid.patches.front();
  const auto vertices_of = [](const Link& link, const std::array<int, 3>& margin) {
    IndexBox box;
    for (std::size_t i = 0; i < 3; ++i) {
      box.first[i] = link.offset[i] - margin[i];
      box.end[i] = link.offset[i] + link.cells[i] + 1 + margin[i];
    }
    return box;
  };
  std::set<std::pair<int, Point>> known = {{grid.own_rank, {}}};
  for (const Link& link : own.links) known.emplace(link.rank, link.offset);
  for (const Link& neighbour : own.links) {
    if (std::abs(neighbour.hops[axis]) != 1 || std::ranges::count(neighbour.hops, 0) != 2) continue;
    const IndexBox shared = vertices_of(neighbour, {}) & vertices_of({grid.own_rank, {}, {}, own.cells}, {});
    for (Link link : neighbour_links.at(neighbour.rank)) {
      link.offset[axis] += neighbour.offset[axis];
      if (!(vertices_of(link, grid.ghost) & shared).empty() && !known.contains({link.rank, link.offset}))
        return true;
    }
  }
  return false;
}

Subgrid subgrid_of(const Topology& topology, const std::array<bool, 3>& periodic) {
  const Grid& grid = topology.own.grid;
  Subgrid subgrid = {topology.own.axes, grid.ghost, grid.corners, periodic};
  subgrid.own_rank = topology.links.own_rank();
  LinkedPatch& patch = subgrid.patches.emplace_back(LinkedPatch{grid.cells});
  patch.links.assign(topology.links.all().begin(), topology.links.all().end());
  constexpr std::array enclosed = {true, true};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    patch.walls[axis] = walls_on(topology, axis);
    if (topology.walled[axis] == enclosed) continue;
    if (grid.ghost[axis] == 0) subgrid.missing_for_staggered_reduction[axis] = "a ghost layer there";
    if (!grid.corners && std::ranges::count(topology.walled, enclosed) < 2)
      subgrid.missing_for_staggered_reduction[axis] = "a grid with corners";
  }
  return subgrid;
}

}  // namespace twinmem::mpi::detail
