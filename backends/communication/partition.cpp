#include "communication/partition.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "communication/floating_point.hpp"

namespace twinmem::detail {
namespace {

/// Fills `by_rank` and `buckets` with a counting sort. The buckets' sizes are its counters, and the buckets
/// are kept sorted by key.
void sort_by_rank(const Partition& partition, std::span<const Departure> leavers) {
  std::span<Bucket> buckets(partition.buckets, std::size_t{0});
  const auto key_of = [&](const Bucket& bucket) { return partition.key(bucket.first.rank); };
  const auto bucket_of = [&](const Departure& leaver) -> Bucket& {
    const std::uint32_t key = partition.key(leaver.rank);
    const auto found = std::ranges::lower_bound(buckets, key, {}, key_of);
    if (found != buckets.end() && key_of(*found) == key) return *found;
    Bucket* const slot = std::to_address(found);
    std::copy_backward(slot, buckets.data() + buckets.size(), buckets.data() + buckets.size() + 1);
    buckets = {buckets.data(), buckets.size() + 1};
    return *slot = partition.make_bucket(leaver, 0);
  };
  for (const Departure& leaver : leavers) ++bucket_of(leaver).size;
  // Until the last loop restores the sizes, each `size` is the offset of its bucket's next entry in
  // `by_rank`.
  for (std::uint32_t start = 0; Bucket & bucket : buckets) start += std::exchange(bucket.size, start);
  for (const Departure& leaver : leavers) partition.by_rank[bucket_of(leaver).size++] = leaver;
  for (std::uint32_t start = 0; Bucket & bucket : buckets) start += bucket.size -= start;
}

void find(const Partition& partition) {
  std::size_t found = 0;
  for (std::size_t i = 0; i < partition.count; ++i) {
    const std::int32_t rank = partition.destination(i);
    if (rank == partition.own_rank) continue;
    if (found < partition.capacity) partition.leavers[found] = {static_cast<std::uint32_t>(i), rank};
    ++found;
  }
  *partition.found = found;
  if (found <= partition.capacity) sort_by_rank(partition, {partition.leavers, found});
}

}  // namespace

void run_partition_on_host(const Partition& partition) {
  std::optional<DefaultFloatingPoint> masked;
  if (partition.axes != 0) masked.emplace();
  if (partition.task == Partition::Task::Find) return find(partition);
  for (std::size_t i = 0; i < partition.steps(); ++i) partition.run_step(i);
}

}  // namespace twinmem::detail
