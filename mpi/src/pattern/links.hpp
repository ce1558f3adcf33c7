// Defines links. A link connects a patch of a structured grid to a neighbouring patch that its ghost cells
// reach.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "pattern/index_box.hpp"

namespace twinmem::mpi::detail {

/// Limits the ranks or periods that ghosts may reach over, so that an absurd ghost width fails early.
inline constexpr std::size_t max_ghost_reach = 4096;

/// Says for each axis whether the lower and the upper face lie on a wall (a non-periodic boundary).
using WalledFaces = std::array<std::array<bool, 2>, 3>;

/// Describes a neighbour relative to the patch that has the link. On a periodic axis a patch may have several
/// links to the same neighbour, and links to itself.
struct Link {
  int rank;
  /// On each axis, `hops` is 0 if the two patches lie side by side. Otherwise its sign gives the direction of
  /// the neighbour, and its magnitude grows with the distance.
  std::array<int, 3> hops;
  Point offset;  ///< Leads from the patch's first cell to the neighbour's first cell.
  std::array<int, 3> cells;
  std::uint32_t patch = 0;  ///< Indexes the patches of `rank`.
  /// Marks the neighbour's faces that lie on a wall. Only the setup of a `HaloPlan` uses this member.
  WalledFaces walled = {};

  bool operator==(const Link&) const = default;

  /// Returns the opposite link, from the neighbour to the patch that the arguments describe.
  Link reversed(int own_rank, const std::array<int, 3>& own_cells, std::uint32_t own_patch = 0) const;
  /// Returns true if the neighbour is more than one hop away on any axis.
  bool is_far() const;
  /// Returns the key by which a patch's links are sorted. The key compares positions before ranks.
  auto order() const { return std::tie(hops[2], hops[1], hops[0], offset, cells, rank, patch); }
};

/// Keeps the links of a `HaloPlan`'s single patch in sorted order. The hops of these links count ranks.
class Links {
 public:
  explicit Links(int own_rank) : own_rank_(own_rank) {}

  int own_rank() const { return own_rank_; }
  std::span<const Link> all() const { return links_; }
  /// Adds `link`, or returns false if the link is already present. Throws `Error` if the link cannot be part
  /// of a grid, or if there are too many links.
  bool add(const Link& link);

 private:
  int own_rank_;
  std::vector<Link> links_;
};

}  // namespace twinmem::mpi::detail
