#include "blocks/block_allocator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include <twinmem/error.hpp>

#include "base/naming.hpp"
#include "base/out_of_memory.hpp"

namespace twinmem::detail {
namespace {

[[noreturn, gnu::cold, gnu::noinline]] void throw_too_large(MemoryType type, std::size_t bytes,
                                                            std::size_t alignment, std::string_view label) {
  throw_out_of_memory({type, bytes, label},
                      fmt::format("twinmem: allocate{}: {} aligned to {} is more than any machine has",
                                  in_quotes(label), format_bytes(bytes), format_bytes(alignment)));
}

}  // namespace

[[gnu::noinline, gnu::flatten]] void* BlockAllocator::allocate(std::size_t bytes, std::size_t type_alignment,
                                                               const AllocOptions& options, CallSite site) {
  const Placement placement =
      context_.placer.place("allocate", options.kind.value_or(context_.config.kind), options);
  if (bytes == 0) return nullptr;
  const std::size_t alignment = std::max(options.alignment, type_alignment);
  if (bytes > max_bytes || alignment > max_bytes) [[unlikely]] {
    const SiteScope line(observers_.line_of(site));
    const Space space = placement.kind == AllocKind::HostOnly ? Placer::host_space(placement)
                                                              : context_.placer.device_space(placement);
    throw_too_large(type_of(space), bytes, alignment, options.label);
  }
  if (observers_.is_on()) [[unlikely]] {
    return allocate_observed(placement, bytes, alignment, options, site);
  }
  return allocate_plain(placement, bytes, alignment, options);
}

void* BlockAllocator::allocate_plain(Placement placement, std::size_t bytes, std::size_t alignment,
                                     const AllocOptions& options) {
  if (placement.kind == AllocKind::Device && options.pool == nullptr) {
    // This path takes only memory that is ready, so it has nothing to undo and needs no `BlockBuilder`.
    const StreamRef stream = context_.streams.identify(options.stream);
    AllocatorLock lock = context_.pools.lock();
    context_.registry.reserve_record(options.label);
    PoolSet& pools = context_.pools.shared();
    BudgetedAllocator& allocator =
        pools.allocator(context_.placer.device_space(placement), placement.device_id);
    if (const BudgetedAllocator::Result result = allocator.allocate_ready({bytes, alignment}, stream))
        [[likely]] {
      std::byte* const address = result.memory.address;
      publish(context_, {&context_.registry.take_reserved_record(), 0, placement, nullptr, address, bytes},
              {&pools, {}, result, alignment}, stream, lock);
      return address;
    }
  }
  return allocate_sides(placement, bytes, alignment, options, false);
}

[[gnu::noinline, gnu::flatten]] void* BlockAllocator::allocate_sides(Placement placement, std::size_t bytes,
                                                                     std::size_t alignment,
                                                                     const AllocOptions& options,
                                                                     bool margins) {
  user_captures_.collect_ended_graphs();
  BlockBuilder builder(context_, pools_of(options), placement, bytes, alignment, options.label,
                       context_.streams.identify(options.stream), margins);
  BlockView& block = builder.block();
  if (placement.kind == AllocKind::Device || placement.kind == AllocKind::Unified) {
    builder.allocate_device();
    if (placement.kind == AllocKind::Unified) block.host = block.device;
    builder.publish({});
    return block.device;
  }

  const bool discrete = context_.traits.discrete;
  if (is_mirrored(placement.kind) && discrete && placement.mirror == Mirror::Eager) builder.allocate_device();
  // Only a block whose kind is the default may be pageable in place of pinned.
  if (options.kind || options.pool != nullptr || placement.kind != AllocKind::HostPinned || !discrete) {
    builder.allocate_host();
  } else if (!builder.try_allocate_host()) {
    block.placement.kind = AllocKind::HostAligned;
    block.placement.host_memory = HostMemory::Pageable;
    builder.allocate_host();
    ++context_.pinned_fallbacks;
  }
  if (placement.kind == AllocKind::Mapped || placement.kind == AllocKind::System ||
      (is_mirrored(placement.kind) && !discrete)) {
    block.device = block.host;
  }
  builder.publish({.default_kind = !options.kind});
  return block.host;
}

[[gnu::noinline]] void* BlockAllocator::allocate_observed(Placement placement, std::size_t bytes,
                                                          std::size_t alignment, const AllocOptions& options,
                                                          CallSite site) {
  const SiteScope line(known_site(site));
  const TraceSpan span(context_.timeline, "allocate", options.label, bytes);
  CallTimer timer;
  AllocOptions used = options;
  if (context_.config.check) used.stream = {};  // Check mode fills the margins at once.
  void* const ptr = context_.config.check ? allocate_sides(placement, bytes, alignment, used, true)
                                          : allocate_plain(placement, bytes, alignment, used);
  observe_or_release(ptr, options.label, site, timer.finish());
  return ptr;
}

void BlockAllocator::observe_or_release(const void* ptr, std::string_view label, CallSite site,
                                        CallTime time) {
  if (!observers_.is_on()) return;
  const BlockView block = context_.registry.find(ptr);
  try {
    const SiteScope line(known_site(site));
    observers_.observe(block, label, current_site, time);
  } catch (...) {
    const Recording::Pause pause;
    releaser_.release(block, {}, BlockReleaser::Caller::Owner);
    throw;
  }
}

void BlockAllocator::attach_mirror(BlockView& block) {
  Record& record = *block.record;
  Registry& registry = context_.registry;
  const int device = block.placement.device_id;
  AllocatorLock lock = context_.pools.lock();

  BudgetedAllocator& allocator = record.pools->allocator(Space::Device, device);
  const std::size_t front_margin = front_margin_of(record);
  // Check mode puts the margin after the block's first size, even if its uncertain bytes have been dropped
  // since.
  const std::size_t dropped = front_margin != 0 && record.flags.from_other_allocator
                                  ? std::numeric_limits<decltype(BlockFlags::uncertain_bytes)>::max()
                                  : 0;
  const Request request = context_.placer.request_for(
      block.placement, block.bytes + dropped, std::size_t{1} << record.alignment_log2, front_margin != 0);
  const Allocation memory = context_.reclaimer.allocate(allocator, request, {}, device, lock).memory;
  if (!memory)
    throw_out_of_memory(context_, *record.pools, allocator, device, block.bytes, Registry::label(block),
                        lock);
  block.bytes = record.bytes.load();
  std::byte* const mirror = memory.address + front_margin;
  try {
    if (memory.is_unpooled()) registry.index().insert_unpooled(mirror, block.bytes, record);
  } catch (...) {
    allocator.deallocate_idle(memory);
    throw;
  }
  context_.backend.memory().poison(mirror, block.bytes, nullptr);
  record.device_extent = memory.extent;
  memory.bind(record, registry.index().pages());
  context_.caches.before_adding(block.bytes);
  registry.set_mirror(block, mirror);
  block.device = mirror;
  lock.unlock();
  if (BlockObserver* const observer = record.observer.load()) observer->mirror_attached(block);
}

void BlockAllocator::detach_mirror(BlockView& block, const StreamRef& last_use) noexcept {
  Record& record = *block.record;
  if (BlockObserver* const observer = record.observer.load()) observer->mirror_leaving(block, last_use);
  const AllocatorLock lock = context_.pools.lock();
  block.bytes = record.bytes.load();
  context_.registry.set_mirror(block, nullptr);
  const Allocation memory = {std::exchange(record.device_extent, nullptr),
                             block.device - front_margin_of(record)};
  if (memory.is_unpooled()) context_.registry.index().erase_unpooled(block.device, record);
  block.device = nullptr;
  record.pools->existing(Space::Device, block.placement.device_id).deallocate(memory, last_use);
}

}  // namespace twinmem::detail
