#include "pattern/rank_placement.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "pattern/domain.hpp"
#include "pattern/topology.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Places the ranks of one connected grid.
class ConnectedRanks {
 public:
  /// Walks from `lowest` to every rank that it can reach, and sets their entries in `firsts`.
  ConnectedRanks(std::span<const RankFaces> all, int lowest, std::span<std::optional<Point>> firsts)
      : all_(all), firsts_(firsts), ranks_{index_of(lowest)} {
    firsts_[ranks_.front()] = Point{};
    for (std::size_t i = 0; i < ranks_.size(); ++i) {  // NOLINT(modernize-loop-convert): the list grows
      for_each_neighbour(ranks_[i], [&](std::size_t rank, const Point& first) {
        if (firsts_[rank]) return;
        firsts_[rank] = first;
        ranks_.push_back(rank);
      });
    }
    for (std::size_t axis = 0; axis < 3; ++axis) {
      find_period(axis);
      move_into_domain(axis);
    }
  }

  const Point& cells() const { return cells_; }

  /// Returns true if every pair of neighbours lies side by side, up to whole periods.
  bool is_consistent() const {
    bool consistent = true;
    for (const std::size_t rank : ranks_) {
      for_each_neighbour(rank, [&](std::size_t neighbour, const Point& expected) {
        for (std::size_t axis = 0; axis < 3; ++axis) {
          const std::int64_t gap = expected[axis] - first_of(neighbour)[axis];
          consistent = consistent && (periods_[axis] == 0 ? gap : gap % periods_[axis]) == 0;
        }
      });
    }
    return consistent;
  }

  GridPlacement::PlacedPatch place(int own_rank) const {
    GridPlacement::PlacedPatch own = {first_of(index_of(own_rank))};
    const IndexBox cells = box_of({{}, all_[index_of(own_rank)].cells});
    IndexBox images = {{}, {1, 1, 1}};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (periods_[axis] != 0) images.first[axis] = -1, images.end[axis] = 2;
    }
    for (const std::size_t rank : ranks_) {
      for_each_point(images, [&](Point shift) {
        for (std::size_t axis = 0; axis < 3; ++axis)
          shift[axis] = (shift[axis] * periods_[axis]) + first_of(rank)[axis] - own.first[axis];
        const IndexBox box = box_of({{}, all_[rank].cells}).shifted(shift);
        if (!(box & cells.grown()).empty()) own.touching.push_back(box);
        return true;
      });
    }
    for (std::size_t axis = 0; axis < 3; ++axis) {
      for (std::size_t side = 0; side < 2; ++side) {
        if (!has_wall(own_rank, axis, side)) continue;
        const IndexBox beyond = cells.layer_beyond(axis, side);
        own.has_inner_wall |=
            std::erase_if(own.touching, [&](const IndexBox& box) { return !(box & beyond).empty(); }) != 0;
      }
    }
    return own;
  }

 private:
  static std::size_t index_of(int rank) { return static_cast<std::size_t>(rank); }
  Point& first_of(std::size_t rank) const { return firsts_[rank].value(); }

  /// Returns true if the neighbours in that direction end before any of them has cells.
  bool has_wall(int rank, std::size_t axis, std::size_t side) const {
    for (std::size_t steps = 0; steps < ranks_.size(); ++steps) {
      rank = all_[index_of(rank)].neighbours[axis][side];
      if (rank == no_rank) return true;
      if (all_[index_of(rank)].cells[axis] != 0) break;
    }
    return false;
  }

  /// Calls `visit` with each neighbour of `rank`, and the first cell that it has if it lies beside that rank.
  template <class Visit>
  void for_each_neighbour(std::size_t rank, const Visit& visit) const {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      for (std::size_t side = 0; side < 2; ++side) {
        const int neighbour = all_[rank].neighbours[axis][side];
        if (neighbour == no_rank) continue;
        Point first = first_of(rank);
        first[axis] += side == 0 ? -all_[index_of(neighbour)].cells[axis] : all_[rank].cells[axis];
        visit(index_of(neighbour), first);
      }
    }
  }

  /// The period of an axis is the length of a line of ranks that closes on itself.
  void find_period(std::size_t axis) {
    std::vector<bool> is_seen(all_.size());
    for (const std::size_t start : ranks_) {
      std::int64_t length = 0;
      auto rank = static_cast<int>(start);
      for (; rank != no_rank && !is_seen[index_of(rank)]; rank = all_[index_of(rank)].neighbours[axis][1]) {
        is_seen[index_of(rank)] = true;
        length += all_[index_of(rank)].cells[axis];
      }
      if (rank == static_cast<int>(start)) periods_[axis] = std::max(periods_[axis], length);
    }
  }

  void move_into_domain(std::size_t axis) {
    std::int64_t lowest = 0;
    for (const std::size_t rank : ranks_) lowest = std::min(lowest, first_of(rank)[axis]);
    for (const std::size_t rank : ranks_) {
      std::int64_t& first = first_of(rank)[axis];
      first -= periods_[axis] == 0 ? lowest : image_of(first, periods_[axis]) * periods_[axis];
      cells_[axis] = std::max(cells_[axis], first + all_[rank].cells[axis]);
    }
  }

  std::span<const RankFaces> all_;
  std::span<std::optional<Point>> firsts_;
  std::vector<std::size_t> ranks_;
  Point periods_ = {};  // An axis that is not periodic has 0.
  Point cells_ = {};
};

}  // namespace

GridPlacement place_rank(std::span<const RankFaces> all, int own_rank) {
  GridPlacement placement;
  std::vector<std::optional<Point>> firsts(all.size());
  for (int lowest = 0; std::cmp_less(lowest, all.size()); ++lowest) {
    if (firsts[static_cast<std::size_t>(lowest)]) continue;
    const ConnectedRanks grid(all, lowest, firsts);
    placement.is_consistent = placement.is_consistent && grid.is_consistent();
    if (!IndexBox{{}, grid.cells()}.empty()) ++placement.separate_grids;
    std::ranges::transform(placement.domain_cells, grid.cells(), placement.domain_cells.begin(),
                           std::ranges::max);
    if (placement.patches.empty() && firsts[static_cast<std::size_t>(own_rank)])
      placement.patches.push_back(grid.place(own_rank));
  }
  return placement;
}

}  // namespace twinmem::mpi::detail
