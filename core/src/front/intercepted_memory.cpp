#include "front/intercepted_memory.hpp"

#include "base/process.hpp"
#include "front/runtime.hpp"

namespace twinmem::detail::intercepted {
namespace {

struct Found {
  Runtime& runtime;  // NOLINT(*-ref-data-members)
  InterceptedBlock entry;
};

std::optional<Found> find_block(const void* first, std::size_t bytes = 1) {
  for (Runtime* const runtime : intercepting_runtimes()) {
    if (runtime == nullptr) continue;
    if (const std::optional<InterceptedBlock> entry = runtime->intercepted_blocks.find(first, bytes))
      return Found{*runtime, *entry};
  }
  return std::nullopt;
}

bool is_on_device(const InterceptedBlock& entry) { return entry.block.placement.kind == AllocKind::Device; }

template <class Visit>
void for_each_runtime(const Visit& visit) {
  for (Runtime* const runtime : intercepting_runtimes()) {
    if (runtime != nullptr && !unusable_after_fork()) visit(*runtime);
  }
}

/// Returns true for the first device that is asked about. A reset of a device unpins all memory that was
/// pinned through it, and pinned blocks share slabs, so they must all be pinned through one device.
bool may_pin_through(int device) {
  static constinit std::atomic<int> chosen = -1;
  int before = -1;
  return chosen.compare_exchange_strong(before, device) || before == device;
}

}  // namespace

void* allocate(Side side, std::size_t bytes, std::size_t alignment) {
  if (Upstream::is_in_users_allocator() || Recording::current() != nullptr || unusable_after_fork())
    return nullptr;
  Runtime& runtime = intercepting_runtime();
  if (runtime.backend->traits().platform != Platform::Cuda || !runtime.config.pool ||
      runtime.backend->devices().is_unloading())
    return nullptr;
  if (side == Side::Host && !may_pin_through(runtime.streams.current_device())) return nullptr;
  const AllocOptions on_device = {.kind = AllocKind::Device, .alignment = alignment};
  const AllocOptions pinned = {.kind = AllocKind::HostPinned, .alignment = alignment, .mirror = Mirror::Lazy};
  try {
    return runtime.intercepted_blocks.allocate(bytes, side == Side::Device ? on_device : pinned);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

std::optional<Description> find(const void* ptr) {
  const std::optional<Found> found = find_block(ptr);
  if (!found) return std::nullopt;
  Description description = {found->entry.block.first(),
                             is_on_device(found->entry) ? Side::Device : Side::Host, false};
  if (description.side == Side::Device && !found->runtime.config.upstream) {
    const AllocatorLock lock = found->runtime.pools.lock();
    Pool& pool = *found->runtime.pools.shared()
                      .existing(Space::Device, found->entry.block.placement.device_id)
                      .as_pool();
    description.starts_slab = pool.heap().starts_slab(description.first);
  }
  return description;
}

bool is_pooled(const void* ptr) {
  bool found = false;
  for_each_runtime([&](Runtime& runtime) {
    const AllocatorLock lock = runtime.pools.lock();
    found = found || runtime.pools.overlaps(ptr, 1);
  });
  return found;
}

void set_label(const void* first, std::string_view label) {
  for_each_runtime([&](Runtime& runtime) { runtime.intercepted_blocks.set_label(first, label); });
}

bool free(const void* first) {
  const std::optional<Found> found = find_block(first);
  if (!found) return false;
  Runtime& runtime = found->runtime;
  const int device = found->entry.block.placement.device_id;
  const int current = runtime.streams.current_device();
  runtime.backend->streams().synchronize_device(device);
  // A peer may be using device memory, and any device may be using pinned memory.
  for (int other = 0; other < runtime.backend->traits().device_count; ++other) {
    if (other != device && (other == current || !is_on_device(found->entry)))
      runtime.backend->streams().synchronize_device(other);
  }
  return runtime.intercepted_blocks.free(first, {}, true);
}

bool free_after(const void* first, NativeStream stream) {
  const std::optional<Found> found = find_block(first);
  return found &&
         found->runtime.intercepted_blocks.free(first, found->runtime.streams.resolve(stream), false);
}

void before_device_reset() {
  for_each_runtime([](Runtime& runtime) {
    const int device = runtime.streams.current_device();
    runtime.streams.wait_all();
    for (const InterceptedBlock& entry : runtime.intercepted_blocks.all()) {
      if (entry.block.placement.device_id == device)
        runtime.intercepted_blocks.free(entry.block.first(), {}, true);
    }
    runtime.blocks.flush_released();
    if (runtime.timeline) runtime.timeline->flush();  // Its events must still exist.
    runtime.pools.trim();
  });
}

void trim_pools() {
  for_each_runtime([](Runtime& runtime) {
    runtime.blocks.flush_released();
    runtime.pools.trim();
  });
}

std::size_t idle_device_bytes() {
  std::size_t bytes = 0;
  for_each_runtime([&](Runtime& runtime) {
    if (runtime.backend->traits().platform != Platform::Cuda) return;
    const int device = runtime.streams.current_device();
    const AllocatorLock lock = runtime.pools.lock();
    runtime.pools.for_each_pool([&](Pool& pool) {
      if (pool.space() == Space::Device && pool.device() == device) bytes += pool.heap().idle_bytes();
    });
  });
  return bytes;
}

std::optional<Side> destination_of_faster_copy(const void* to, const void* from, std::size_t bytes) {
  for (const Side destination : {Side::Device, Side::Host}) {
    const std::optional<Found> found = find_block(destination == Side::Device ? to : from, bytes);
    if (!found || !is_on_device(found->entry)) continue;
    const void* const host = destination == Side::Device ? from : to;
    if (host != nullptr && found->runtime.copier.is_faster_than_driver(bytes) &&
        !found->runtime.backend->devices().is_unloading() &&
        found->runtime.backend->memory().locate(host).type == MemoryType::Pageable) {
      return destination;
    }
  }
  return std::nullopt;
}

void copy(Side destination, void* to, const void* from, std::size_t bytes) {
  const Found found =
      find_block(destination == Side::Device ? to : from, bytes).value();  // NOLINT(*-optional-access)
  std::string label;
  if (found.runtime.timeline && !found.entry.unregistered)
    found.runtime.blocks.queries().options_of(found.entry.block, label);
  const TraceSpan span(found.runtime.timeline.get(), destination == Side::Device ? "to_device" : "to_host",
                       label, bytes);
  const Copy whole = {to, from, bytes};
  found.runtime.copier.copy({destination, HostMemory::Pageable, found.entry.block.placement.device_id},
                            {&whole, 1}, {});
}

}  // namespace twinmem::detail::intercepted
