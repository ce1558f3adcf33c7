#include "staging/transfer.hpp"

#include <fmt/core.h>

#include <cstring>
#include <list>

namespace twinmem::mpi::detail {

namespace {

/// Returns the calling thread's default stream on the current device. While the program captures that stream,
/// it returns one of twinmem's own.
StreamRef default_stream(Runtime& runtime) {
  auto* const native =
      reinterpret_cast<NativeStream>(per_thread_handle);  // NOLINT(performance-no-int-to-ptr)
  if (!runtime.streams.capturing(native)) return {.native = native};
  return runtime.streams.internal(InternalStream::Blocking, runtime.streams.current_device());
}

/// Programs often receive their halos side by side into one array, and the pool then gives staged copies that
/// are side by side too. One copy moves those fastest. The driver refuses it if it would span two
/// allocations.
void queue_copies(Runtime& runtime, std::span<const Copy> copies, NativeStream stream) {
  Copy joined = {copies.front().to, copies.front().from, 0};
  const bool are_side_by_side = std::ranges::all_of(copies, [&](const Copy& copy) {
    const std::size_t offset = std::exchange(joined.bytes, joined.bytes + copy.bytes);
    return address_of(copy.to) == address_of(joined.to) + offset &&
           address_of(copy.from) == address_of(joined.from) + offset;
  });
  if (!are_side_by_side || !runtime.backend->launches().try_copy(joined, stream))
    runtime.backend->launches().copy_many(copies, stream);
}

}  // namespace

SyncPoint after_default_streams(Runtime& runtime) {
  // Synchronising an idle stream would not wait for the legacy default stream, but an event on it does.
  SyncPoint point;
  point.record(runtime.streams, runtime.streams.identify(default_stream(runtime).native));
  return point;
}

void Transfer::add(std::string_view call, const TypedBuffer& buffer, const StagedCopy& staged) {
  if (buffer.bytes != 0)
    items_.push_back({call, buffer, staged, memory_of(runtime_, call, buffer, unpacks())});
}

Transfer::Batch& Transfer::batch_of(int device) {
  const auto found = std::ranges::find(batches_, device, &Batch::device);
  return found != batches_.end() ? *found : batches_.emplace_back(Batch{device});
}

/// Plans the copy of an operand that is contiguous, and that starts at `position` in the packed bytes.
void Transfer::plan_copy(const Item& item, const Operand& operand, std::size_t position) {
  std::byte* const staged =
      item.staged.data +
      (item.staged.keeps_gaps ? address_of(operand.data) - address_of(item.buffer.lowest()) : position);
  const std::size_t bytes = operand.range.size();
  const Copy copy = unpacks() ? Copy{operand.data, staged, bytes} : Copy{staged, operand.data, bytes};
  if (operand.side == Side::Device) {
    Batch& batch = batch_of(operand.device);
    (item.staged.space == Space::Pageable ? batch.pageable_copies : batch.copies).push_back(copy);
  } else if (item.staged.space != Space::Device) {
    host_copies_.push_back(copy);
  } else {
    throw InvalidPointer(fmt::format(
        "twinmem: {}: a datatype reaches from device memory into host memory; address it from MPI_BOTTOM",
        item.call));
  }
}

void Transfer::plan(const Item& item) {
  const TypedBuffer& buffer = item.buffer;
  const Operand& first = item.memory.operands.front();
  // A kernel copies a block of the kind `System`, because the driver would copy it without waiting for the
  // stream.
  if (item.memory.by_runs || (buffer.is_contiguous() && !first.in_system_memory())) {
    std::size_t position = 0;
    for (const Operand& operand : item.memory.operands)
      plan_copy(item, operand, std::exchange(position, position + operand.range.size()));
  } else if (first.side == Side::Host) {
    buffer.type->layout().for_each_run(buffer.bytes, [&](std::uint64_t position, const ByteRun& run) {
      plan_copy(item, {.data = at_displacement(buffer.address, run.displacement), .range = {0, run.bytes}},
                position);
    });
  } else if (item.staged.space == Space::Pageable) {
    batch_of(first.device).pageable_items.push_back(&item);
  } else {
    const LayoutNode* const table = buffer.type->table_on(runtime_, first.device);
    batch_of(first.device)
        .jobs.push_back(
            buffer.type->job_on_device(buffer.address, {0, buffer.bytes}, item.staged.data, table));
  }
}

void Transfer::pack_through_pinned_buffers(const Item& item, int device) {
  const TypedBuffer& buffer = item.buffer;
  const LayoutNode* const table = buffer.type->table_on(runtime_, device);
  const auto on_device = [&](Range chunk, std::byte* pinned, NativeStream stream) {
    const PackJob job = buffer.type->job_on_device(buffer.address, chunk, pinned, table);
    runtime_.backend->communication().pack(direction_, {&job, 1}, stream);
  };
  const auto on_host = [&](Range chunk, std::byte* pinned) {
    if (item.staged.keeps_gaps) {
      const std::byte* const origin = at_displacement(address_of(item.staged.data), -buffer.bounds().lower);
      pack_on_host(unpacks() ? Packing::Pack : Packing::Unpack,
                   buffer.type->job_on_host(address_of(origin), chunk, pinned));
    } else if (unpacks()) {
      std::memcpy(pinned, item.staged.data + chunk.begin, chunk.size());
    } else {
      std::memcpy(item.staged.data + chunk.begin, pinned, chunk.size());
    }
  };
  runtime_.copier.copy_in_chunks(unpacks() ? Side::Device : Side::Host, device, buffer.bytes, on_host,
                                 on_device);
}

void Transfer::run_batch(const Batch& batch) {
  const DeviceScope on_device(runtime_.backend->devices(), batch.device);
  runtime_.streams.note_used(batch.device);
  const bool on_own_stream = !stream_ || runtime_.streams.device_of(stream_) != batch.device;
  StreamRef stream = stream_;
  if (on_own_stream) {
    if (stream_) runtime_.streams.wait(stream_);
    stream = default_stream(runtime_);
  }
  if (!batch.copies.empty()) queue_copies(runtime_, batch.copies, stream.native);
  for (std::span jobs(batch.jobs); !jobs.empty();) {
    const std::size_t count = std::min(jobs.size(), max_jobs_per_launch);
    runtime_.backend->communication().pack(direction_, jobs.first(count), stream.native);
    jobs = jobs.subspan(count);
  }
  if (batch.pageable_copies.empty() && batch.pageable_items.empty()) {
    if (on_own_stream || !unpacks()) runtime_.backend->streams().synchronize(stream.native);
    return;
  }
  // The copies of pageable memory run on other streams.
  on_own_stream ? after_default_streams(runtime_).wait() : runtime_.streams.wait(stream);
  runtime_.copier.copy({unpacks() ? Side::Device : Side::Host, HostMemory::Pageable, batch.device},
                       batch.pageable_copies, {});
  for (const Item* const item : batch.pageable_items) pack_through_pinned_buffers(*item, batch.device);
}

void Transfer::count_for_report() const {
  const Side to = unpacks() ? Side::Device : Side::Host;
  for (const Item& item : items_) {
    const bool crosses = item.staged.space != Space::Device;
    runtime_.count_staged(item.call, crosses ? std::optional(to) : std::nullopt, item.buffer.bytes);
  }
}

void Transfer::run() {
  if (items_.empty()) return;
  std::size_t bytes = 0;
  std::list<ScopedAccess> accesses;
  for (const Item& item : items_) {
    bytes += item.buffer.bytes;
    plan(item);
  }
  for (const Item& item : items_) {
    if (!is_tracked_by(runtime_, item.memory)) continue;
    accesses.emplace_back(item.call, item.memory.operands, access_to(item.buffer, item.memory, unpacks()),
                          ScopedAccess::StreamsBySide{{}, stream_});
  }
  count_for_report();
  const TraceSpan span(runtime_.timeline.get(), unpacks() ? "unpack for" : "pack for", items_.front().call,
                       bytes);
  if (stream_ && !host_copies_.empty()) runtime_.streams.wait(stream_);
  for (const Copy& copy : host_copies_) std::memcpy(copy.to, copy.from, copy.bytes);
  try {
    for (const Batch& batch : batches_) run_batch(batch);
    for (const ScopedAccess& access : accesses) access.commit();
  } catch (...) {
    for (const Batch& batch : batches_) runtime_.copier.wait_after_failure(batch.device);
    throw;
  }
}

}  // namespace twinmem::mpi::detail
