// A *link* records a rank whose cells this rank's ghosts reach. A rank is *thin* if it has no more cells on
// an axis than there are ghost layers, and a *far* link passes through a thin rank. A *wall* is a face with
// no neighbour.
#include "api/neighbours.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "comm/sparse_exchange.hpp"
#include "pattern/topology.hpp"

namespace twinmem::mpi::detail {

namespace {

/// Returns a message with this rank's subdomain for each of its neighbours, or only for those across its
/// faces.
ByRank<Subdomain> messages_for_neighbours(const Subdomain& subdomain, bool only_faces = false) {
  ByRank<Subdomain> messages;
  for (std::size_t direction = 0; direction < directions; ++direction) {
    const int steps =
        std::abs(step_of(direction, 0)) + std::abs(step_of(direction, 1)) + std::abs(step_of(direction, 2));
    if (const int rank = subdomain.neighbours[direction]; rank != no_rank && (steps == 1 || !only_faces))
      messages[rank] = {subdomain};
  }
  return messages;
}

/// Ranks beyond a thin one become known to each other by one hop in each round, through their face
/// neighbours.
void link_past_thin_ranks(Collective& collective, Topology& topology) {
  std::vector<Link> new_links(topology.links.all().begin(), topology.links.all().end());
  while (collective.any(!new_links.empty())) {
    ByRank<Link> messages;
    for (std::size_t axis = 0; axis < 3 && !new_links.empty(); ++axis) {
      for (const int step : {-1, 1}) {
        if (const int rank = topology.own.neighbours[face(axis, step)]; rank != no_rank)
          messages[rank] = new_links;
      }
    }
    new_links = extend_links(topology, sparse_exchange(collective, messages));
  }
  // Beside a hole in the grid, only one end may have found a path.
  ByRank<Link> messages;
  for (const Link& link : topology.links.all()) {
    if (!link.is_far()) continue;
    messages[link.rank].emplace_back(link.reversed(collective.rank(), topology.own.grid.cells)).walled =
        topology.walled;
  }
  for (const auto& [rank, links] : sparse_exchange(collective, messages)) {
    for (const Link& link : links) topology.links.add(link);
  }
}

/// Returns true if the rank has a wall on one side of an axis where a neighbour across another axis has none,
/// or the other way round. The grid of ranks then has a hole or a notch.
bool is_beside_hole(const Subdomain& own, const ByRank<Subdomain>& neighbours) {
  for (std::size_t across = 0; across < 3; ++across) {
    for (const int step : {-1, 1}) {
      const auto neighbour = neighbours.find(own.neighbours[face(across, step)]);
      if (neighbour == neighbours.end()) continue;
      for (std::size_t axis = 0; axis < 3; ++axis) {
        for (const std::size_t side : {face(axis, -1), face(axis, 1)}) {
          const bool differs =
              (own.neighbours[side] == no_rank) != (neighbour->second.front().neighbours[side] == no_rank);
          if (axis != across && differs) return true;
        }
      }
    }
  }
  return false;
}

/// Returns true if a neighbour's ghosts may reach through this rank to the rank behind it.
bool is_thin(const Subdomain& own) {
  return std::ranges::any_of(std::array<std::size_t, 3>{0, 1, 2}, [&](std::size_t axis) {
    return own.grid.ghost[axis] != 0 && own.neighbours[face(axis, -1)] != no_rank &&
           own.neighbours[face(axis, 1)] != no_rank && own.grid.cells[axis] <= own.grid.ghost[axis];
  });
}

/// Finds out whether the two owners of a face have found paths to different ranks, as they can beside a hole.
void check_shared_faces(Collective& collective, Subgrid& grid) {
  const std::vector<Link>& links = grid.patches.front().links;
  ByRank<Link> messages;
  for (const Link& link : links) {
    if (!link.is_far() && std::ranges::count(link.hops, 0) == 2) messages.try_emplace(link.rank, links);
  }
  const ByRank<Link> theirs = sparse_exchange(collective, messages);
  Collective::Values missed = {};
  for (std::size_t axis = 0; axis < 3; ++axis)
    missed[axis] = lacks_link_of_face_neighbour(grid, axis, theirs) ? -1 : 0;
  missed = collective.agree(missed);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (missed[axis] != 0 && grid.missing_for_staggered_reduction[axis].empty())
      grid.missing_for_staggered_reduction[axis] =
          "a path between all ranks that have such a value, and a missing rank bars one";
  }
}

/// Links the rank with all ranks that its ghosts reach. Unless a rank is thin or the grid of ranks has a
/// hole, this takes one agreement.
Subgrid find_links(Collective& collective, const Subdomain& subdomain, bool beside_hole) {
  // These five values say whether any rank has a wall on axis 0, 1 or 2, is thin, or lies beside a hole.
  Collective::Values found = {0, 0, 0, is_thin(subdomain) ? -1 : 0, beside_hole ? -1 : 0};
  for (std::size_t axis = 0; axis < 3; ++axis)
    found[axis] =
        subdomain.neighbours[face(axis, -1)] == no_rank || subdomain.neighbours[face(axis, 1)] == no_rank ? -1
                                                                                                          : 0;
  Topology topology = build_topology(
      subdomain, sparse_exchange(collective, messages_for_neighbours(subdomain), &found), collective.rank());
  if (found[3] != 0) link_past_thin_ranks(collective, topology);
  Subgrid subgrid = subgrid_of(topology, {found[0] == 0, found[1] == 0, found[2] == 0});
  FaceNeighbours& faces = subgrid.face_neighbours.emplace();
  for (std::size_t axis = 0; axis < 3; ++axis)
    faces[axis] = {subdomain.neighbours[face(axis, -1)], subdomain.neighbours[face(axis, 1)]};
  if (found[4] != 0) check_shared_faces(collective, subgrid);
  return subgrid;
}

}  // namespace

Subgrid cartesian_subgrid(Collective& collective, const Grid& grid) {
  int kind = MPI_UNDEFINED;
  int axes = 0;
  MPI_Topo_test(collective.comm().handle, &kind);
  if (kind == MPI_CART) MPI_Cartdim_get(collective.comm().handle, &axes);
  if (axes < 1 || axes > 3) {
    throw Error(
        "twinmem: HaloPlan needs a Cartesian communicator of 1 to 3 dimensions; make one with "
        "MPI_Cart_create, or pass the neighbours' ranks");
  }
  std::array<int, 3> sizes = {1, 1, 1};
  std::array<int, 3> periodic = {};
  std::array<int, 3> here = {};
  check(MPI_Cart_get(collective.comm().handle, axes, sizes.data(), periodic.data(), here.data()),
        "MPI_Cart_get");

  Subdomain subdomain = subdomain_without_neighbours(grid, static_cast<std::size_t>(axes));
  for (std::size_t direction = 0; direction < directions; ++direction) {
    std::array<int, 3> there = {};
    bool exists = direction != centre;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      there[axis] = here[axis] + step_of(direction, axis);
      exists = exists && (periodic[axis] != 0 || (there[axis] >= 0 && there[axis] < sizes[axis]));
    }
    if (exists)
      check(MPI_Cart_rank(collective.comm().handle, there.data(), &subdomain.neighbours[direction]),
            "MPI_Cart_rank");
  }
  return find_links(collective, subdomain, false);
}

Subgrid custom_subgrid(Collective& collective, const Grid& grid, const std::vector<Neighbours>& axes) {
  Subdomain subdomain = subdomain_without_neighbours(grid, std::min<std::size_t>(axes.size(), 3));
  std::string problem;
  if (axes.size() > 3)
    problem = fmt::format("neighbours were given for {} axes; a grid has at most 3", axes.size());
  for (std::size_t axis = 0; axis < subdomain.axes; ++axis) {
    for (const auto& [step, rank] : {std::pair(-1, axes[axis].lower), std::pair(1, axes[axis].upper)}) {
      subdomain.neighbours[face(axis, step)] = rank == MPI_PROC_NULL ? no_rank : rank;
      if (rank != MPI_PROC_NULL && (rank < 0 || rank >= collective.size())) {
        problem = fmt::format(
            "a neighbour on axis {} is {}, which is not one of {} ranks; for none use MPI_PROC_NULL", axis,
            rank, collective.size());
      }
    }
  }
  if (!problem.empty()) throw Error(problem);
  ByRank<Subdomain> neighbours = sparse_exchange(collective, messages_for_neighbours(subdomain));
  const bool beside_hole = is_beside_hole(subdomain, neighbours);
  // The corners need the neighbours' edges. This round involves only the pairs that have both named each
  // other.
  ByRank<Subdomain> messages;
  if (grid.corners) find_diagonals(subdomain, 2, neighbours);
  for (const auto& message : messages_for_neighbours(subdomain, true)) {
    if (neighbours.contains(message.first)) messages.insert(message);
  }
  neighbours = neighbour_exchange(collective, messages);
  if (grid.corners) find_diagonals(subdomain, 3, neighbours);
  return find_links(collective, subdomain, beside_hole);
}

}  // namespace twinmem::mpi::detail
