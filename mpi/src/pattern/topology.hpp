// Which rank lies in each direction from a rank's part of a structured grid.
#pragma once

#include <array>
#include <cstddef>

#include <twinmem/mpi/grid.hpp>

#include "pattern/pattern.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// Directions are numbered in base 3, axis 0 lowest, so that opposites add up to 26.
inline constexpr std::size_t directions = 27;
inline constexpr std::size_t centre = 13;
inline constexpr std::array<std::size_t, 3> direction_strides = {1, 3, 9};

/// -1, 0 or 1.
constexpr int step_of(std::size_t direction, std::size_t axis) {
  return static_cast<int>(direction / direction_strides[axis] % 3) - 1;
}
constexpr std::size_t opposite(std::size_t direction) { return directions - 1 - direction; }

/// The direction across the lower (-1) or upper (1) face of an axis.
constexpr std::size_t face(std::size_t axis, int step) {
  return step < 0 ? centre - direction_strides[axis] : centre + direction_strides[axis];
}

inline constexpr int no_rank = -1;
/// A rank's part of the grid.
struct Subdomain {
  Grid grid;
  std::size_t axes;
  std::array<int, directions> neighbours;  ///< `no_rank` where nothing is exchanged
};

struct Topology {
  Subdomain own;
  Links links;
  WalledFaces walled;  ///< those with no rank behind them, with ghosts or without
};

/// With no neighbours yet. Axes from `axes` on get one cell and no ghosts.
Subdomain lone_subdomain(Grid grid, std::size_t axes);

// `others` holds one subdomain for each rank that has this one as a neighbour.

/// Adds the neighbours that lie a step away on `moves` axes: each is a face neighbour's neighbour, by
/// whichever path exists.
void find_diagonals(Subdomain& subdomain, std::size_t moves, const ByRank<Subdomain>& others);

/// Throws `Error` unless the subdomain fits its neighbours'. The result leaves out those with which nothing
/// is exchanged, and links only ranks that touch.
Topology fit_together(const Subdomain& subdomain, const ByRank<Subdomain>& others, int own_rank);

/// Whether a neighbour's ghosts reach through this rank to the one behind it.
bool is_thin(const Topology& topology);

/// Adds what lies one hop further, given the links that each face neighbour found last. Returns the new ones.
std::vector<Link> reach_further(Topology& topology, const ByRank<Link>& theirs);

/// Whether the neighbour across a face of that axis is linked with a rank that has values of that face, and
/// this rank is not. The two would then sum different terms. `theirs` are each such neighbour's links.
bool misses_terms_of_face(const Subgrid& grid, std::size_t axis, const ByRank<Link>& theirs);

/// As one patch. An axis is `periodic` if no rank has a wall on it.
Subgrid subgrid_of(const Topology& topology, const std::array<bool, 3>& periodic);

}  // namespace twinmem::mpi::detail
