// The parts of a grid that lie within reach of a rank's ghosts.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace twinmem::mpi::detail {

/// One rank's cells, as another sees them. Through periodicity a rank may see the same cells several times,
/// its own too.
struct Link {
  int rank;
  std::array<int, 3> hops;             ///< from rank to rank, on each axis
  std::array<std::int64_t, 3> offset;  ///< of their first cell from the observer's
  std::array<int, 3> cells;

  bool operator==(const Link&) const = default;

  /// The observer, as they see it.
  Link reversed(int own_rank, const std::array<int, 3>& own_cells) const;
  /// Whether other ranks, or other periods, lie between.
  bool is_far() const;
};

/// A rank's links, in the order of their hops. Their reversed ones are in the opposite order.
class Links {
 public:
  explicit Links(int own_rank) : own_rank_(own_rank) {}

  std::span<const Link> all() const { return links_; }
  /// False if it is known. Throws `Error` if it cannot be part of a grid, or if there are too many.
  bool add(const Link& link);

 private:
  int own_rank_;
  std::vector<Link> links_;
};

}  // namespace twinmem::mpi::detail
