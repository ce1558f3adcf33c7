#include "base/partition.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "base/floating_point.hpp"

namespace twinmem::detail {
namespace {

/// A counting sort, whose counters are the buckets, kept in the order of their keys.
void sort_by_rank(const Partition& partition, std::span<const Departure> leavers) {
  std::span<Bucket> buckets(partition.buckets, std::size_t{0});
  const auto key_of = [&](const Bucket& bucket) { return partition.key(bucket.first.rank); };
  const auto bucket_of = [&](const Departure& one) -> Bucket& {
    const std::uint32_t key = partition.key(one.rank);
    const auto found = std::ranges::lower_bound(buckets, key, {}, key_of);
    if (found != buckets.end() && key_of(*found) == key) return *found;
    Bucket* const place = std::to_address(found);
    std::copy_backward(place, buckets.data() + buckets.size(), buckets.data() + buckets.size() + 1);
    buckets = {buckets.data(), buckets.size() + 1};
    return *place = partition.bucket_from(one, 0);
  };
  for (const Departure& one : leavers) ++bucket_of(one).size;
  // For a while, each size says where the bucket's next member goes.
  for (std::uint32_t start = 0; Bucket & bucket : buckets) start += std::exchange(bucket.size, start);
  for (const Departure& one : leavers) partition.by_rank[bucket_of(one).size++] = one;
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
  std::optional<MaskedFloatingPoint> masked;
  if (partition.axes != 0) masked.emplace();
  if (partition.task == Partition::Task::Find) return find(partition);
  for (std::size_t i = 0; i < partition.steps(); ++i) partition.take_step(i);
}

}  // namespace twinmem::detail
