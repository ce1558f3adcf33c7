#include "blocks/capture_allocator.hpp"

#include <exception>

#include "base/warnings.hpp"

namespace twinmem::detail {

void* CaptureAllocator::allocate(const Destination& graph, std::size_t bytes, std::size_t type_alignment,
                                 const AllocOptions& options, CallSite site) {
  const Placement placement =
      context_.placer.place("allocate", options.kind.value_or(context_.config.kind), options);
  const std::size_t alignment = std::max(options.alignment, type_alignment);
  if (placement.kind == AllocKind::Device && context_.config.pool && bytes != 0 &&
      std::max(bytes, alignment) <= max_bytes) {
    // The block has no margins in check mode, since the graph's other blocks would overwrite them.
    const SiteScope line(allocator_.observers().line_of(site));
    void* const ptr = allocate_device_memory(graph, placement, {bytes, alignment}, options);
    allocator_.observe_or_release(ptr, options.label, site, {});
    return ptr;
  }
  AllocOptions for_any_stream = options;
  for_any_stream.stream = {};
  void* const ptr = allocator_.allocate(bytes, type_alignment, for_any_stream, site);
  if (ptr == nullptr) return nullptr;
  const BlockView block = context_.registry.find(ptr);
  try {
    const AllocatorLock lock = context_.pools.lock();
    context_.graph_owned_blocks.add(block, graph.entry);
  } catch (...) {
    releaser_.release(block, {}, BlockReleaser::Caller::Owner);
    throw;
  }
  return ptr;
}

void* CaptureAllocator::allocate_device_memory(const Destination& graph, const Placement& placement,
                                               const Request& request, const AllocOptions& options) {
  PoolSet& pools = allocator_.pools_of(options);
  AllocatorLock lock = context_.pools.lock();
  Pool& pool = *pools.allocator(Space::Device, placement.device_id).as_pool();
  GraphMemory& memory = *graph.entry.memory;
  memory.expect_block(pools);
  // The two handlers are separate on purpose. With one handler that tested `allocation`, GCC 12 at -O3 let
  // that handler see an uninitialised value when `take` threw.
  const Allocation allocation = [&] {
    try {
      const Allocation taken = memory.allocate(pool, request, graph.key, graph.barrier, lock);
      if (!taken)
        throw_out_of_memory(context_, pools, pool, placement.device_id, request.exact_bytes, options.label,
                            lock);
      return taken;
    } catch (...) {
      memory.forget_block();
      throw;
    }
  }();
  try {
    context_.registry.reserve_record(options.label);
    context_.graph_owned_blocks.add_expected(allocation.address, graph.entry);
  } catch (...) {
    memory.keep(pool, allocation, graph.key);
    memory.forget_block();
    throw;
  }
  if (&pools != &context_.pools.shared()) pools.add_block();
  publish(context_,
          {&context_.registry.take_reserved_record(), 0, placement, nullptr, allocation.address,
           request.exact_bytes},
          {&pools, {}, {allocation}, request.alignment, {.special_memory = true}}, {}, lock);
  return allocation.address;
}

[[gnu::cold, gnu::noinline]] void* CaptureAllocator::allocate_in_users_capture(
    NativeStream stream, GraphMemory::ReuseKey key, std::size_t bytes, std::size_t type_alignment,
    AllocOptions options, CallSite site) {
  options.stream = {};
  user_captures_.collect_ended_graphs();
  AllocatorLock lock = context_.pools.lock();
  user_captures_.poll();
  const UserCaptures::Capture* const capture = user_captures_.of_stream(stream);
  if (capture == nullptr) {  // The capture has failed, and makes no graph.
    lock.unlock();
    return allocator_.allocate(bytes, type_alignment, options, site);
  }
  const GraphOwnedBlocks::Entry entry = {capture->memory, key, capture->graph};
  lock.unlock();
  return allocate({entry, key}, bytes, type_alignment, options, site);
}

void CaptureAllocator::note_use_on_other_stream(const void* ptr, NativeStream stream) noexcept {
  const AllocatorLock lock = context_.pools.lock();
  GraphOwnedBlocks::Entry* const entry = context_.graph_owned_blocks.find(ptr);
  if (entry != nullptr && entry->released_in != address_of(stream))
    entry->released_in = GraphMemory::unordered;
}

[[gnu::cold, gnu::noinline]] bool CaptureAllocator::keep_for_users_capture(const void* ptr,
                                                                           Stream stream) noexcept {
  const BlockView block = context_.registry.find(ptr);
  if (!block || block.offset_of(ptr) != 0) return false;
  try {
    const AllocatorLock lock = context_.pools.lock();
    user_captures_.poll();
    const UserCaptures::Capture* const capture = stream.native() != nullptr
                                                     ? user_captures_.of_stream(stream.native())
                                                     : user_captures_.of_this_thread();
    if (capture == nullptr || !is_live(block) || block.record->flags.owned) return false;
    const GraphOwnedBlocks::Entry* const entry = context_.graph_owned_blocks.find(block.first());
    const std::shared_ptr<void> earlier = entry != nullptr ? entry->users_graph.lock() : nullptr;
    if (earlier && entry->memory != capture->memory) {
      context_.backend.graphs().keep_with_graph(capture->stream, earlier);  // Both graphs use the block.
    } else if (!earlier) {
      // Each launch may read what the block held before the capture, so the capture does not reuse it.
      context_.graph_owned_blocks.add(block, {capture->memory, GraphMemory::unordered, capture->graph});
    }
  } catch (const std::exception&) {
    return false;  // The stream or its capture has failed, so there will be no graph.
  }
  BlockObservers::skip_checks_at_release(block);
  // A block from a stream's cache may have been allocated in the capture, while work from before the capture
  // still uses its memory. A launch on another stream would not follow that work.
  if (block.record->cacheable) or_warn("release in a capture", [&] { context_.streams.wait_all(); });
  return true;
}

// The block's allocation did not ask whether its stream was being captured. Only the streams that it may
// have come from are asked now, since joining a capture that another thread is adding to is not safe.
[[gnu::noinline]] void CaptureAllocator::keep_if_its_stream_is_captured(const BlockView& block) noexcept {
  bool captured = false;
  try {
    const AllocatorLock lock = context_.pools.lock();
    for (NativeStream stream : context_.caches.possible_streams_of(*block.record))
      captured =
          (context_.backend.streams().is_capturing(stream) && user_captures_.of_stream(stream) != nullptr) ||
          captured;
  } catch (const std::exception&) {
    return;  // The stream or its capture has failed, so there will be no graph.
  }
  if (captured) keep_for_users_capture(block.device, {});
}

}  // namespace twinmem::detail
