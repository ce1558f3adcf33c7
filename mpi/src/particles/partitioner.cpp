#include "particles/partitioner.hpp"

#include <algorithm>

#include "core/runtime.hpp"

namespace twinmem::mpi::detail {
namespace {

/// With no stream, the task runs on the host.
void run_partition(const Partition& partition, const StreamRef& stream) {
  stream ? communication().run_partition(partition, stream.native) : run_partition_on_host(partition);
}

/// Orders a partition after the program's earlier work on the arrays, and returns the stream to run it on, if
/// any.
StreamRef follow_program(const Arguments& arrays, Access access, int device,
                         std::optional<ScopedAccess>& scope) {
  const bool on_host = arrays.any_on(Side::Host);
  if (on_host || !arrays.stream) runtime().streams.wait_for_results(arrays.stream);
  const StreamRef stream = on_host ? StreamRef{} : arrays.stream;
  scope.emplace("a migration", arrays.arrays, access, ScopedAccess::StreamsBySide{stream, stream});
  if (on_host) return {};
  return stream ? stream : runtime().streams.internal(InternalStream::Blocking, device);
}

/// Returns a capacity for twice as many leavers as last time, so that a partition seldom has to run again.
std::size_t capacity_after(std::size_t leaving, std::size_t count) {
  return std::min(std::max<std::size_t>(1024, 2 * leaving), count);
}

}  // namespace

std::byte* Partitioner::Buffer::reserve(std::size_t bytes, On where, int device) {
  const std::size_t held = where == On::Host ? host_.size() : scratch_.bytes();
  if (held < bytes || held > 8 * bytes + mib) {
    const std::size_t ample = bytes + (bytes / 4);
    if (where == On::Host) {
      host_ = std::vector<std::byte>(ample);
    } else {
      scratch_ = {};
      ScratchAllocator& allocator = runtime().scratch;
      scratch_ = where == On::Pinned ? allocator.pinned(ample, device) : allocator.on_device(ample, device);
    }
  }
  return where == On::Host ? host_.data() : scratch_.data();
}

std::byte* Partitioner::reserve(Buffer& buffer, std::size_t bytes, Side side) const {
  return buffer.reserve(bytes, side == Side::Host ? Buffer::On::Host : Buffer::On::Device, device_);
}

void Partitioner::reserve_lists(std::size_t capacity) {
  partition_.capacity = capacity;
  const std::size_t list_bytes = capacity * sizeof(Departure);
  std::byte* const lists =
      reserve(lists_, (2 * list_bytes) + (stream_ ? partition_.workspace_bytes() : 0), side());
  partition_.leavers = reinterpret_cast<Departure*>(lists);
  partition_.by_rank = partition_.leavers + capacity;
  partition_.workspace = lists + (2 * list_bytes);

  const std::size_t most_buckets = std::min<std::size_t>(capacity, partition_.key_count());
  std::byte* const results = results_.reserve(sizeof(std::uint64_t) + (most_buckets * sizeof(Bucket)),
                                              stream_ ? Buffer::On::Pinned : Buffer::On::Host, device_);
  partition_.found = reinterpret_cast<std::uint64_t*>(results);
  partition_.buckets = reinterpret_cast<Bucket*>(partition_.found + 1);
}

std::vector<Bucket> Partitioner::find_leavers(const Partition& partition, const Arguments& arrays) {
  placed_.wait();
  table_on_other_side_.reset();
  std::size_t leaving = partition_.leaving;
  partition_ = partition;
  stream_ = {};
  if (partition.count == 0) return {};
  std::optional<ScopedAccess> access;
  stream_ = follow_program(arrays, Access::Read, device_, access);
  const TraceSpan span(runtime().timeline.get(), "find leavers", {}, 0, stream_);
  do {
    reserve_lists(capacity_after(leaving, partition.count));
    run_partition(partition_, stream_);
    if (stream_) runtime().streams.wait_for_results(stream_);
    leaving = *partition_.found;
  } while (leaving > partition_.capacity);
  partition_.leaving = leaving;

  std::vector<Bucket> buckets;
  for (std::size_t seen = 0; seen < leaving; seen += buckets.back().size)
    buckets.push_back(partition_.buckets[buckets.size()]);
  std::ranges::sort(buckets, {}, [](const Bucket& bucket) { return bucket.first.index; });
  return buckets;
}

void Partitioner::assign_slots(std::size_t arriving) {
  partition_.task = Partition::Task::Place;
  partition_.arriving = arriving;
  if (partition_.steps() == 0) return;
  partition_.table = reinterpret_cast<std::uint32_t*>(reserve(table_, table_bytes(), side()));
  run_partition(partition_, stream_);
  if (stream_) placed_.record(runtime().streams, stream_);
}

void Partitioner::wrap_periodic_positions(const Arguments& arrays) {
  if (partition_.count == 0) return;
  std::optional<ScopedAccess> access;
  const StreamRef stream = follow_program(arrays, Access::ReadWrite, device_, access);
  partition_.task = Partition::Task::Wrap;
  run_partition(partition_, stream);
  if (stream) runtime().streams.wait(stream);
}

const std::uint32_t* Partitioner::slot_indices(Side reader) {
  placed_.wait();
  if (reader == side() || partition_.table == nullptr) return partition_.table;
  if (!table_on_other_side_) {
    std::byte* const copy = reserve(table_, table_bytes(), reader);
    runtime().copier.copy({reader, HostMemory::Pageable, device_},
                          Copy{copy, partition_.table, table_bytes()}, {});
    table_on_other_side_ = reinterpret_cast<const std::uint32_t*>(copy);
  }
  return *table_on_other_side_;
}

}  // namespace twinmem::mpi::detail
