#include "exchange/launch_table.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

namespace twinmem::mpi::detail {

LaunchTable::LaunchTable(const std::vector<Entry>& entries, std::map<Side, Reduction> reductions,
                         bool small_boxes, int device)
    : reductions_(std::move(reductions)), small_boxes_(small_boxes) {
  const auto launch_of = [&](std::size_t i) {
    return std::tuple(entries[i].chunk, entries[i].pass, entries[i].side);
  };
  // Within a launch the order is kept, since a reduction finds each peer's box by its position.
  std::vector<std::size_t> order(entries.size());
  std::iota(order.begin(), order.end(), 0);
  if (!std::ranges::is_sorted(order, {}, launch_of))
    std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(launch_of(i), i); });
  boxes_.reserve(entries.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    const Entry& entry = entries[order[i]];
    if (i == 0 || launch_of(order[i]) != launch_of(order[i - 1]))
      launches_.push_back({entry.chunk, entry.side, i, 0, 0});
    ++launches_.back().count;
    launches_.back().largest_bytes = std::max(launches_.back().largest_bytes, entry.box.shape.bytes());
    boxes_.push_back(entry.box);
  }
  if (std::ranges::any_of(entries,
                          [](const Entry& entry) { return entry.odd_to != 0 || entry.odd_from != 0; })) {
    to_odd_boxes_ = boxes_.size();
    for (const std::size_t i : order) {
      BoxCopy& odd = boxes_.emplace_back(entries[i].box);
      odd.to.offset += entries[i].odd_to;
      odd.from.offset += entries[i].odd_from;
    }
  }
  if (std::ranges::count(launches_, Side::Device, &Launch::side) != 0) {
    boxes_on_device_ = ScratchMemory::uploaded(std::as_bytes(std::span(boxes_)), device);
  }
}

bool LaunchTable::has_work(std::size_t chunk, Side side) const {
  return std::ranges::any_of(
      std::ranges::equal_range(launches_, chunk, {}, &Launch::chunk),
      [&](const Launch& launch) { return launch.side == side && launch.largest_bytes != 0; });
}

void LaunchTable::run(std::size_t chunk, Side side, std::span<void* const> bases, const StreamRef& stream,
                      const std::uint64_t* turns) const {
  const Turn turn = {to_odd_boxes_ == 0 ? nullptr : turns, to_odd_boxes_};
  for (const Launch& launch : std::ranges::equal_range(launches_, chunk, {}, &Launch::chunk)) {
    if (launch.side != side || launch.largest_bytes == 0) continue;
    side == Side::Host ? run_on_host(launch, turn, bases) : run_on_device(launch, turn, bases, stream);
  }
}

void LaunchTable::run_on_host(const Launch& launch, const Turn& turn, std::span<void* const> bases) const {
  if (reductions_.empty())
    return copy_on_host({&boxes_[launch.first], launch.count, launch.largest_bytes, turn}, bases);
  Reduction reduction = reductions_.at(Side::Host);
  reduction.boxes = &boxes_[launch.first];
  reduction.turn = turn;
  reduce_on_host(reduction, bases);
}

void LaunchTable::run_on_device(const Launch& launch, const Turn& turn, std::span<void* const> bases,
                                const StreamRef& stream) const {
  const BoxCopy* const boxes = reinterpret_cast<const BoxCopy*>(boxes_on_device_.data()) + launch.first;
  if (reductions_.empty()) {
    const BoxCopy* const on_host = stream.captured ? &boxes_[launch.first] : nullptr;
    return launch_copies({boxes, launch.count, launch.largest_bytes, turn, on_host, small_boxes_}, bases,
                         stream);
  }
  Reduction reduction = reductions_.at(Side::Device);
  reduction.boxes = boxes;
  reduction.turn = turn;
  const Shape& shape = boxes_[launch.first].shape;
  constexpr std::size_t smallest_number = 4;
  launch_reduction(reduction, reduction.target_count * shape.planes * shape.row_bytes / smallest_number,
                   bases, stream);
}

}  // namespace twinmem::mpi::detail
