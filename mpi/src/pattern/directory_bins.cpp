#include "pattern/directory_bins.hpp"

#include <algorithm>
#include <bit>
#include <set>

namespace twinmem::mpi::detail {

void add_size(BoxSizes& sizes, const IndexBox& box) {
  for (std::size_t axis = 0; axis < 3; ++axis)
    sizes[axis] += static_cast<std::int64_t>(std::bit_width(box.count(axis)));
  ++sizes[3];
}

DirectoryBins::DirectoryBins(const Domain& domain, const BoxSizes& global_sizes, int ranks)
    : domain_(domain), ranks_(ranks) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t mean_bits = global_sizes[axis] / std::max<std::int64_t>(global_sizes[3], 1);
    bin_cells_[axis] = static_cast<std::int64_t>(std::uint64_t{2} << static_cast<unsigned>(mean_bits));
  }
}

std::int64_t DirectoryBins::bin_at(std::size_t axis, std::int64_t index) const {
  const std::int64_t cells = domain_.cells[axis];
  if (domain_.periodic[axis]) index -= image_of(index, cells) * cells;
  return std::clamp<std::int64_t>(index, 0, cells - 1) / bin_cells_[axis];
}

int DirectoryBins::rank_of(const Point& bin) const {
  constexpr std::uint64_t odd_multiplier = 0x9e3779b97f4a7c15;
  std::uint64_t hash = 0;
  for (const std::int64_t index : bin) {
    hash = (hash + static_cast<std::uint64_t>(index) + 1) * odd_multiplier;
    hash ^= hash >> 32U;
  }
  return static_cast<int>(hash % static_cast<std::uint64_t>(ranks_));
}

int DirectoryBins::rank_at(const Point& point) const {
  return ranks_ == 1 ? 0 : rank_of({bin_at(0, point[0]), bin_at(1, point[1]), bin_at(2, point[2])});
}

std::vector<int> DirectoryBins::ranks_near(const IndexBox& box) const {
  Point bin_counts = {};
  IndexBox bins;  // On a periodic axis the range can pass the last bin, so the loop wraps each index.
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t cells = domain_.cells[axis];
    const std::int64_t wraps =
        domain_.periodic[axis] ? image_of(box.end[axis], cells) - image_of(box.first[axis], cells) : 0;
    bin_counts[axis] = bin_at(axis, cells - 1) + 1;
    bins.first[axis] = bin_at(axis, box.first[axis]);
    bins.end[axis] = std::min(bin_at(axis, box.end[axis]) + 1 + (wraps * bin_counts[axis]),
                              bins.first[axis] + bin_counts[axis]);
  }
  std::set<int> ranks;
  for_each_point(bins, [&](const Point& bin) {
    ranks.insert(rank_of({bin[0] % bin_counts[0], bin[1] % bin_counts[1], bin[2] % bin_counts[2]}));
    return std::ssize(ranks) < ranks_;
  });
  return {ranks.begin(), ranks.end()};
}

}  // namespace twinmem::mpi::detail
