#include "exchange/launch_table.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

namespace twinmem::mpi::detail {

LaunchTable::LaunchTable(std::vector<Entry> entries, std::map<Side, Reduction> reductions, int device)
    : reductions_(std::move(reductions)) {
  const auto launch_of = [&](std::size_t i) {
    return std::tuple(entries[i].chunk, entries[i].pass, entries[i].side);
  };
  // Within a launch the order is kept, since a reduction finds each peer's box by its position.
  std::vector<std::size_t> order(entries.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(launch_of(i), i); });
  for (std::size_t i = 0; i < order.size(); ++i) {
    const Entry& entry = entries[order[i]];
    if (i == 0 || launch_of(order[i]) != launch_of(order[i - 1]))
      launches_.push_back({entry.chunk, entry.side, i, 0, 0});
    ++launches_.back().count;
    launches_.back().largest_bytes = std::max(launches_.back().largest_bytes, entry.box.shape.bytes());
    boxes_.push_back(entry.box);
  }
  if (std::ranges::count(launches_, Side::Device, &Launch::side) != 0) {
    boxes_on_device_ = ScratchMemory::uploaded(std::as_bytes(std::span(boxes_)), device);
  }
}

void LaunchTable::run(std::size_t chunk, Side side, std::span<void* const> bases,
                      const StreamRef& stream) const {
  for (const Launch& launch : std::ranges::equal_range(launches_, chunk, {}, &Launch::chunk)) {
    if (launch.side != side || launch.largest_bytes == 0) continue;
    side == Side::Host ? run_on_host(launch, bases) : run_on_device(launch, bases, stream);
  }
}

void LaunchTable::run_on_host(const Launch& launch, std::span<void* const> bases) const {
  if (reductions_.empty())
    return copy_on_host({&boxes_[launch.first], launch.count, launch.largest_bytes}, bases);
  Reduction reduction = reductions_.at(Side::Host);
  reduction.boxes = &boxes_[launch.first];
  reduce_on_host(reduction, bases);
}

void LaunchTable::run_on_device(const Launch& launch, std::span<void* const> bases,
                                const StreamRef& stream) const {
  const BoxCopy* const boxes = reinterpret_cast<const BoxCopy*>(boxes_on_device_.data()) + launch.first;
  if (reductions_.empty()) return launch_copies({boxes, launch.count, launch.largest_bytes}, bases, stream);
  Reduction reduction = reductions_.at(Side::Device);
  reduction.boxes = boxes;
  const Shape& shape = boxes_[launch.first].shape;
  constexpr std::size_t smallest_number = 4;
  launch_reduction(reduction, reduction.target_count * shape.planes * shape.row_bytes / smallest_number,
                   bases, stream);
}

}  // namespace twinmem::mpi::detail
