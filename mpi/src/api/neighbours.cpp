#include "api/neighbours.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "comm/discovery.hpp"
#include "pattern/topology.hpp"

namespace twinmem::mpi::detail {

namespace {

ByRank<Subdomain> tell_neighbours(const Communicator& comm, const Subdomain& subdomain) {
  ByRank<Subdomain> letters;
  for (const int rank : subdomain.neighbours) {
    if (rank != no_rank) letters[rank] = {subdomain};
  }
  return deliver(comm, letters);
}

bool anywhere(const Communicator& comm, bool holds) {
  checkpoint(comm);
  return on_any_rank(comm, holds);
}

/// Ranks beyond a thin one become known to each other one hop a round, through their face neighbours.
void link_past_thin_ranks(const Communicator& comm, Topology& topology) {
  std::vector<Link> news(topology.links.all().begin(), topology.links.all().end());
  while (anywhere(comm, !news.empty())) {
    ByRank<Link> letters;
    for (std::size_t axis = 0; axis < 3 && !news.empty(); ++axis) {
      for (const int step : {-1, 1}) {
        if (const int rank = topology.own.neighbours[face(axis, step)]; rank != no_rank) letters[rank] = news;
      }
    }
    news = reach_further(topology, deliver(comm, letters));
  }
  // Beside a hole in the grid, only one end may have found a path.
  ByRank<Link> letters;
  for (const Link& link : topology.links.all()) {
    if (!link.is_far()) continue;
    letters[link.rank].emplace_back(link.reversed(comm.rank, topology.own.grid.cells)).walled =
        topology.walled;
  }
  for (const auto& [rank, links] : deliver(comm, letters)) {
    for (const Link& link : links) topology.links.add(link);
  }
}

Subgrid link_up(const Communicator& comm, const Subdomain& subdomain) {
  Topology topology = fit_together(subdomain, tell_neighbours(comm, subdomain), comm.rank);
  std::array<int, 4> found = {0, 0, 0, is_thin(topology) ? 1 : 0};  // a wall on each axis, and a thin rank
  for (std::size_t axis = 0; axis < 3; ++axis)
    found[axis] = topology.walled[axis][0] || topology.walled[axis][1] ? 1 : 0;
  reduce_over_ranks<int>(comm, found, MPI_INT, MPI_MAX);
  if (found[3] != 0) link_past_thin_ranks(comm, topology);
  return subgrid_of(topology, {found[0] == 0, found[1] == 0, found[2] == 0});
}

/// Beside a hole in the grid, the two owners of a face may have found paths to different ranks.
void check_shared_faces(const Communicator& comm, Subgrid& grid) {
  const std::vector<Link>& links = grid.patches.front().links;
  ByRank<Link> letters;
  for (const Link& link : links) {
    if (!link.is_far() && std::ranges::count(link.hops, 0) == 2) letters.try_emplace(link.rank, links);
  }
  const ByRank<Link> theirs = deliver(comm, letters);
  std::array<int, 3> missed = {};
  for (std::size_t axis = 0; axis < 3; ++axis)
    missed[axis] = misses_terms_of_face(grid, axis, theirs) ? 1 : 0;
  reduce_over_ranks<int>(comm, missed, MPI_INT, MPI_MAX);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (missed[axis] != 0 && grid.lack_for_sharing[axis].empty())
      grid.lack_for_sharing[axis] =
          "a path between all ranks that have such a value, and a missing rank bars one";
  }
}

}  // namespace

Subgrid cartesian_subgrid(const Communicator& comm, const Grid& grid) {
  int kind = MPI_UNDEFINED;
  int axes = 0;
  MPI_Topo_test(comm.handle, &kind);
  if (kind == MPI_CART) MPI_Cartdim_get(comm.handle, &axes);
  if (axes < 1 || axes > 3) {
    throw Error(
        "twinmem: HaloPlan needs a Cartesian communicator of 1 to 3 dimensions; make one with "
        "MPI_Cart_create, or pass the neighbours' ranks");
  }
  std::array<int, 3> sizes = {1, 1, 1};
  std::array<int, 3> periodic = {};
  std::array<int, 3> here = {};
  check(MPI_Cart_get(comm.handle, axes, sizes.data(), periodic.data(), here.data()), "MPI_Cart_get");

  Subdomain subdomain = lone_subdomain(grid, static_cast<std::size_t>(axes));
  for (std::size_t direction = 0; direction < directions; ++direction) {
    std::array<int, 3> there = {};
    bool exists = direction != centre;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      there[axis] = here[axis] + step_of(direction, axis);
      exists = exists && (periodic[axis] != 0 || (there[axis] >= 0 && there[axis] < sizes[axis]));
    }
    if (exists)
      check(MPI_Cart_rank(comm.handle, there.data(), &subdomain.neighbours[direction]), "MPI_Cart_rank");
  }
  return link_up(comm, subdomain);
}

Subgrid custom_subgrid(const Communicator& comm, const Grid& grid, const std::vector<Neighbours>& axes) {
  Subdomain subdomain = lone_subdomain(grid, std::min<std::size_t>(axes.size(), 3));
  std::string problem;
  if (axes.size() > 3)
    problem = fmt::format("neighbours were given for {} axes; a grid has at most 3", axes.size());
  for (std::size_t axis = 0; axis < subdomain.axes; ++axis) {
    for (const auto& [step, rank] : {std::pair(-1, axes[axis].lower), std::pair(1, axes[axis].upper)}) {
      subdomain.neighbours[face(axis, step)] = rank == MPI_PROC_NULL ? no_rank : rank;
      if (rank != MPI_PROC_NULL && (rank < 0 || rank >= comm.size)) {
        problem = fmt::format(
            "a neighbour on axis {} is {}, which is not one of {} ranks; for none use MPI_PROC_NULL", axis,
            rank, comm.size);
      }
    }
  }
  if (!problem.empty()) throw Error(problem);
  for (const std::size_t moves : {2U, 3U}) {
    const ByRank<Subdomain> others = tell_neighbours(comm, subdomain);
    if (grid.corners) find_diagonals(subdomain, moves, others);
  }
  Subgrid subgrid = link_up(comm, subdomain);
  check_shared_faces(comm, subgrid);
  return subgrid;
}

}  // namespace twinmem::mpi::detail
