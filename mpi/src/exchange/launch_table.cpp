#include "exchange/launch_table.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/types.hpp"

namespace twinmem::mpi::detail {

namespace {

/// Up to this size, latency decides a launch's time, so its boxes are best passed as the kernel's arguments.
constexpr std::size_t small_launch_bytes = std::size_t{256} * 1024;

/// Returns what the entries of one launch have in common. Large boxes are also told apart by the kernel that
/// they need: each size of word has its own kernel for transposes.
auto launch_of(const LaunchTable::Entry& entry, bool large_boxes) {
  const bool is_large_kernel = large_boxes && entry.side == Side::Device;
  return std::tuple(entry.chunk, entry.pass, entry.side, is_large_kernel && entry.crosses_link,
                    is_large_kernel && is_transpose(entry.box) ? entry.box.shape.row_bytes : 0);
}

/// Returns the entries' indices, sorted by launch. Within a launch, they are in the order of their
/// destinations if `by_destination`, and else as they came.
std::vector<std::size_t> launch_order(std::span<const LaunchTable::Entry> entries, bool by_destination,
                                      bool large_boxes) {
  const auto key = [&](std::size_t i) {
    const Place to = by_destination ? entries[i].box.to : Place{};
    return std::tuple(launch_of(entries[i], large_boxes), to.base, to.offset, i);
  };
  std::vector<std::size_t> order(entries.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, key);
  return order;
}

}  // namespace

LaunchTable::LaunchTable(std::string_view name, const std::vector<Entry>& entries,
                         std::map<Side, RowReduction> reductions, LaunchHints hints, int device)
    : name_(name), reductions_(std::move(reductions)), hints_(hints) {
  std::size_t bytes = 0;
  for (const Entry& entry : entries) bytes += entry.box.shape.bytes();
  const bool large_boxes = hints.large_boxes && bytes > small_launch_bytes;
  const auto kernel_of = [&](const Entry& entry) {
    if (large_boxes) return is_transpose(entry.box) ? BoxKernel::Transposes : BoxKernel::LargeBoxes;
    return hints.small_boxes ? BoxKernel::SmallBoxes : BoxKernel::Faces;
  };
  // A reduction finds each peer's box by its position.
  const std::vector<std::size_t> order = launch_order(entries, reductions_.empty(), large_boxes);
  boxes_.reserve(entries.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    const Entry& entry = entries[order[i]];
    if (i == 0 || launch_of(entry, large_boxes) != launch_of(entries[order[i - 1]], large_boxes))
      launches_.push_back({entry.chunk, entry.side, i, 0, 0, 0, kernel_of(entry), entry.crosses_link});
    ++launches_.back().count;
    launches_.back().largest_bytes = std::max(launches_.back().largest_bytes, entry.box.shape.bytes());
    launches_.back().bytes += entry.box.shape.bytes();
    boxes_.push_back(entry.box);
  }
  for (const Launch& launch : launches_)
    find_coalesced_rows(std::span(boxes_).subspan(launch.first, launch.count));
  if (std::ranges::any_of(
          entries, [](const Entry& entry) { return entry.to_stride != 0 || entry.from_stride != 0; })) {
    boxes_in_a_list_ = boxes_.size();
    boxes_.resize(BufferRotation::buffers * boxes_in_a_list_);
    for (std::size_t i = 0; i < order.size(); ++i) {
      const BoxCopy first = boxes_[i];
      for (std::size_t buffer = 0; buffer < BufferRotation::buffers; ++buffer) {
        BoxCopy& box = boxes_[(buffer * boxes_in_a_list_) + i] = first;
        box.to.offset += buffer * entries[order[i]].to_stride;
        box.from.offset +=
            (buffer + BufferRotation::buffers - 1) % BufferRotation::buffers * entries[order[i]].from_stride;
      }
    }
  }
  if (std::ranges::count(launches_, Side::Device, &Launch::side) != 0) copy_to_device(device);
}

// A small table that is used once stays in pinned memory, since uploading it would block the host for longer
// than the kernel takes to read it over PCIe.
void LaunchTable::copy_to_device(int device) {
  const std::span table = std::as_bytes(std::span(boxes_));
  const auto few_blocks = [](const Launch& launch) { return launch.count * launch.largest_bytes <= mib; };
  if (hints_.short_lived && std::ranges::all_of(launches_, few_blocks)) {
    boxes_for_device_ = runtime().scratch.pinned(table.size(), device);
    std::ranges::copy(table, boxes_for_device_.data());
  } else {
    boxes_for_device_ = upload_to_scratch(table, device);
  }
}

bool LaunchTable::is_small() const {
  std::size_t bytes = 0;
  for (const Launch& launch : launches_) bytes += launch.bytes;
  return bytes <= small_launch_bytes && !hints_.small_boxes &&
         std::ranges::count(launches_, Side::Host, &Launch::side) == 0;
}

bool LaunchTable::has_work(std::size_t chunk, Side side) const {
  return std::ranges::any_of(
      std::ranges::equal_range(launches_, chunk, {}, &Launch::chunk),
      [&](const Launch& launch) { return launch.side == side && launch.largest_bytes != 0; });
}

void LaunchTable::run(std::size_t chunk, Side side, std::span<void* const> bases, const StreamRef& stream,
                      const std::uint64_t* rounds, const CompletionFlag& completion) const {
  const BufferRotation rotation = {boxes_in_a_list_ == 0 ? nullptr : rounds, boxes_in_a_list_};
  const auto run_one = [&](const Launch& launch, const CompletionFlag& flag) {
    side == Side::Host ? run_on_host(launch, rotation, bases)
                       : run_on_device(launch, rotation, bases, stream, flag);
  };
  const Launch* last = nullptr;
  for (const Launch& launch : std::ranges::equal_range(launches_, chunk, {}, &Launch::chunk)) {
    if (launch.side != side || launch.largest_bytes == 0) continue;
    if (last != nullptr) run_one(*last, {});
    last = &launch;
  }
  if (last != nullptr) run_one(*last, completion);
}

void LaunchTable::run_on_host(const Launch& launch, const BufferRotation& rotation,
                              std::span<void* const> bases) const {
  if (reductions_.empty())
    return copy_on_host({&boxes_[launch.first], launch.count, launch.largest_bytes, rotation}, bases);
  RowReduction reduction = reductions_.at(Side::Host);
  reduction.boxes = &boxes_[launch.first];
  reduction.rotation = rotation;
  reduce_on_host(reduction, bases);
}

void LaunchTable::run_on_device(const Launch& launch, const BufferRotation& rotation,
                                std::span<void* const> bases, const StreamRef& stream,
                                const CompletionFlag& completion) const {
  const BoxCopy* const boxes = reinterpret_cast<const BoxCopy*>(boxes_for_device_.data()) + launch.first;
  if (reductions_.empty()) {
    const bool as_arguments = stream.captured || hints_.short_lived || launch.bytes <= small_launch_bytes ||
                              launch.kernel == BoxKernel::Transposes;
    const BoxCopy* const on_host = as_arguments ? &boxes_[launch.first] : nullptr;
    return communication().copy_boxes({boxes, launch.count, launch.largest_bytes, rotation, on_host,
                                       launch.kernel, launch.bytes, completion, launch.crosses_link},
                                      bases, stream.native);
  }
  RowReduction reduction = reductions_.at(Side::Device);
  reduction.boxes = boxes;
  reduction.rotation = rotation;
  const Shape& shape = boxes_[launch.first].shape;
  constexpr std::size_t smallest_number = 4;
  communication().reduce(reduction, reduction.target_count * shape.planes * shape.row_bytes / smallest_number,
                         bases, stream.native);
}

}  // namespace twinmem::mpi::detail
