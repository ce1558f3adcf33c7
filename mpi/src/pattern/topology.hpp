// Finds the neighbours of a `HaloPlan`'s rank in each direction, and turns them into links. The caller
// exchanges the messages between these steps; nothing here communicates.
#pragma once

#include <array>
#include <cstddef>

#include <twinmem/mpi/grid.hpp>

#include "pattern/pattern.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// The 27 directions are numbered in base 3, with axis 0 as the lowest digit, so that opposite directions add
/// up to 26.
inline constexpr std::size_t directions = 27;
inline constexpr std::size_t centre = 13;
inline constexpr std::array<std::size_t, 3> direction_strides = {1, 3, 9};

/// Returns the step that `direction` takes along `axis`: -1, 0 or 1.
constexpr int step_of(std::size_t direction, std::size_t axis) {
  return static_cast<int>(direction / direction_strides[axis] % 3) - 1;
}
constexpr std::size_t opposite(std::size_t direction) { return directions - 1 - direction; }

/// Returns the direction across the lower (`step` is -1) or the upper (`step` is 1) face of `axis`.
constexpr std::size_t face(std::size_t axis, int step) {
  return step < 0 ? centre - direction_strides[axis] : centre + direction_strides[axis];
}

inline constexpr int no_rank = -1;
/// Describes a rank's part of the grid, and its neighbour in each direction.
struct Subdomain {
  Grid grid;
  std::size_t axes;
  /// Holds `no_rank` for each direction in which nothing is exchanged.
  std::array<int, directions> neighbours;
};

/// Holds this rank's subdomain and the links that have been found so far.
struct Topology {
  Subdomain own;
  Links links;
  /// Marks the faces with no rank behind them, whether or not their axis has ghosts.
  WalledFaces walled;
};

/// Returns a subdomain that has no neighbours yet. Each axis from `axes` on gets one cell and no ghosts.
Subdomain subdomain_without_neighbours(Grid grid, std::size_t axes);

/// Adds the diagonal neighbours that lie a step away on `axis_count` axes. Each is found as a neighbour of a
/// face neighbour, by whichever path exists. `others` holds the subdomain of each rank that has this rank as
/// a neighbour.
void find_diagonals(Subdomain& subdomain, std::size_t axis_count, const ByRank<Subdomain>& others);

/// Returns the topology with links to the adjacent ranks, leaving out neighbours with which nothing is
/// exchanged. `others` holds the subdomain of each rank that has this rank as a neighbour. Throws `Error` if
/// those subdomains do not match `subdomain`.
Topology build_topology(const Subdomain& subdomain, const ByRank<Subdomain>& others, int own_rank);

/// Adds the links that lie one hop further, and returns the new links. `neighbour_links` holds the links that
/// each face neighbour found in the previous round.
std::vector<Link> extend_links(Topology& topology, const ByRank<Link>& neighbour_links);

/// Returns true if a face neighbour on `axis` is linked with a rank that has values of the shared face, and
/// this rank is not. The two owners of the face would then sum different terms. `neighbour_links` holds the
/// links of each face neighbour.
bool lacks_link_of_face_neighbour(const Subgrid& grid, std::size_t axis, const ByRank<Link>& neighbour_links);

/// Returns the topology as a `Subgrid` with one patch. An axis is `periodic` if no rank has a wall on it.
Subgrid subgrid_of(const Topology& topology, const std::array<bool, 3>& periodic);

}  // namespace twinmem::mpi::detail
