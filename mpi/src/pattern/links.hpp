// The parts of a grid that lie within reach of a patch's ghosts.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "pattern/index_box.hpp"

namespace twinmem::mpi::detail {

/// The most ranks or periods that ghosts may reach over, so that a wild number of them is refused soon.
inline constexpr std::size_t max_reach = 4096;

/// For each axis, whether the lower and the upper face lie on a wall.
using WalledFaces = std::array<std::array<bool, 2>, 3>;

/// One patch's cells, as another sees them. Through periodicity a patch may see the same cells several times,
/// its own too.
struct Link {
  int rank;
  /// On each axis, 0 if the two lie side by side. Else the sign gives the direction, and a nearer patch has a
  /// smaller size.
  std::array<int, 3> hops;
  Point offset;  ///< of their first cell from the observer's
  std::array<int, 3> cells;
  std::uint32_t patch = 0;  ///< among that rank's
  WalledFaces walled = {};  ///< only while a `HaloPlan` finds its walls

  bool operator==(const Link&) const = default;

  /// The observer, as they see it.
  Link reversed(int own_rank, const std::array<int, 3>& own_cells, std::uint32_t own_patch = 0) const;
  /// Whether anything lies between.
  bool is_far() const;
  /// The order of a patch's links. It depends on where they lie before it depends on who has them.
  auto order() const { return std::tie(hops[2], hops[1], hops[0], offset, cells, rank, patch); }
};

/// The links of a `HaloPlan`'s one patch, in order. Their hops count ranks.
class Links {
 public:
  explicit Links(int own_rank) : own_rank_(own_rank) {}

  int own_rank() const { return own_rank_; }
  std::span<const Link> all() const { return links_; }
  /// False if it is known. Throws `Error` if it cannot be part of a grid, or if there are too many.
  bool add(const Link& link);

 private:
  int own_rank_;
  std::vector<Link> links_;
};

}  // namespace twinmem::mpi::detail
