// Blocks from the pools.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <twinmem/error.hpp>

#include "base/warnings.hpp"
#include "blocks/draft.hpp"
#include "blocks/first_launch.hpp"

namespace twinmem::detail {
namespace {

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(std::string_view operation, const AllocOptions& options,
                                                   fmt::format_string<const Values&...> reason,
                                                   Values... values) {
  throw Error(fmt::format("twinmem: {}{}: {}", operation, in_quotes(options.label),
                          fmt::format(reason, std::as_const(values)...)));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_size(std::size_t bytes, std::size_t alignment,
                                                        std::string_view label) {
  throw OutOfMemory(fmt::format("twinmem: allocate{}: {} aligned to {} is more than any machine has",
                                in_quotes(label), readable(bytes), readable(alignment)));
}

/// `std::has_single_bit` calls a library function unless the build may use the `popcnt` instruction.
constexpr bool is_power_of_two(std::size_t number) { return number != 0 && (number & (number - 1)) == 0; }

}  // namespace

Placement Blocks::placement_of(std::string_view operation, AllocKind kind,
                               const AllocOptions& options) const {
  if (!is_power_of_two(options.alignment)) [[unlikely]] {
    refuse(operation, options, "the alignment {} is not a power of two", options.alignment);
  }
  if (kind > AllocKind::System) [[unlikely]] {
    refuse(operation, options, "the kind is not an AllocKind");
  }
  if (options.mirror != Mirror::Eager && options.kind && !is_mirrored(kind)) [[unlikely]] {
    refuse(operation, options,
           "only HostPinned and HostAligned blocks have a mirror to be lazy or evictable");
  }
  const int device = options.device ? *options.device : streams_.current_device();
  require_device(traits_, device, operation, options.label);
  if (kind == AllocKind::System) [[unlikely]] {
    if (const auto obstacle = backend_.memory().enable_system_memory(device)) {
      refuse(operation, options,
             "System memory needs coherent access, as Grace Hopper has, and device {} has none: {}; use a "
             "mirrored kind",
             device, *obstacle);
    }
  }
  const bool pinned = traits_.discrete && (kind == AllocKind::HostPinned || kind == AllocKind::Mapped);
  return {kind, is_mirrored(kind) ? options.mirror : Mirror::Eager,
          pinned ? HostMemory::Pinned : HostMemory::Pageable, static_cast<std::uint8_t>(device)};
}

[[gnu::noinline, gnu::flatten]] void* Blocks::allocate_from_pool(std::size_t bytes,
                                                                 std::size_t type_alignment,
                                                                 const AllocOptions& options, CallSite site) {
  const Placement placement = placement_of("allocate", options.kind.value_or(config_.kind), options);
  if (bytes == 0) return nullptr;
  const std::size_t alignment = std::max(options.alignment, type_alignment);
  if (bytes > max_bytes || alignment > max_bytes) refuse_size(bytes, alignment, options.label);
  if (observer_.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
    return allocate_observed(placement, bytes, alignment, options, site);
  }
  if (placement.kind == AllocKind::Device && options.pool == nullptr) {
    const StreamRef stream = streams_.identify(options.stream);
    // Memory that is ready, so there is nothing to undo and all stays in registers.
    AllocatorLock lock = pools_.lock();
    registry_.prepare_draft(options.label);
    BudgetedAllocator& pool = pools_.shared().allocator(device_space(placement), placement.device_id);
    const BudgetedAllocator::Result taken = pool.allocate_ready({bytes, alignment}, stream);
    if (taken.memory) [[likely]] {
      std::byte* const address = taken.memory.address;
      publish({&registry_.take_draft(), 0, placement, nullptr, address, bytes}, pools_.shared(), {}, taken,
              alignment, stream, {}, lock);
      return address;
    }
  }
  return allocate_any(placement, bytes, alignment, options, false);
}

/// A stream's cache holds only `Device` blocks of the shared pools, and none while diagnostics are on.
/// Options that are not valid go on to `allocate_from_pool`, which refuses them.
void* Blocks::allocate_from_cache_or_pool(std::size_t bytes, std::size_t type_alignment,
                                          const AllocOptions& options, CallSite site) {
  const StreamState* const stream = Streams::state_of(options.stream);
  StreamCache* const cache = stream != nullptr ? stream->cache() : nullptr;
  const std::size_t alignment = std::max(options.alignment, type_alignment);
  if (cache != nullptr && options.kind.value_or(config_.kind) == AllocKind::Device &&
      options.pool == nullptr && options.mirror == Mirror::Eager && bytes != 0 &&
      std::max(bytes, alignment) <= max_bytes && is_power_of_two(options.alignment)) {
    const int device = options.device ? *options.device : streams_.current_device();
    if (std::byte* const address = cache->take(bytes, alignment, device, options.label, stream->ref().id)) {
      if (traits_.simulated) backend_.memory().poison(address, bytes, stream->ref().native);
      return address;
    }
  }
  // A cached block is spared this query, which takes a third of its time. Its release makes the query
  // instead.
  if (streams_.capturing(options.stream)) [[unlikely]] {
    return allocate_in_users_capture(bytes, type_alignment, options, site, options.stream.native(),
                                     GraphMemory::unordered);
  }
  return allocate_from_pool(bytes, type_alignment, options, site);
}

[[gnu::flatten]] void* Blocks::allocate(std::size_t bytes, std::size_t type_alignment,
                                        const AllocOptions& options, CallSite site) {
  if (Recording::SlowPaths::taken()) [[unlikely]] {
    return allocate_beside_graphs(bytes, type_alignment, options, site);
  }
  return allocate_from_cache_or_pool(bytes, type_alignment, options, site);
}

[[gnu::noinline]] void* Blocks::allocate_beside_graphs(std::size_t bytes, std::size_t type_alignment,
                                                       const AllocOptions& options, CallSite site) {
  if (Recording* const recording = Recording::current())
    return allocate_in_graph(*recording, bytes, type_alignment, options, site);
  if (streams_.capturing(options.stream)) {
    return allocate_in_users_capture(bytes, type_alignment, options, site, options.stream.native(),
                                     GraphMemory::unordered);
  }
  void* ptr = allocate_from_cache_or_pool(bytes, type_alignment, options, site);
  // A named pool's budget may have no room for a second block.
  while (options.pool == nullptr && FirstLaunch::set_aside(ptr, bytes))
    ptr = allocate_from_cache_or_pool(bytes, type_alignment, options, site);
  FirstLaunch::note_new_block(ptr, bytes);
  return ptr;
}

[[gnu::noinline, gnu::flatten]] void* Blocks::allocate_any(Placement placement, std::size_t bytes,
                                                           std::size_t alignment, const AllocOptions& options,
                                                           bool guarded) {
  if (user_captures_.any_graph_ended()) [[unlikely]] {
    collect_ended_graphs();
  }
  Draft draft(*this, placement, bytes, alignment, options, streams_.identify(options.stream), guarded);
  BlockView& block = draft.block();
  if (placement.kind == AllocKind::Device || placement.kind == AllocKind::Unified) {
    draft.take_device();
    if (placement.kind == AllocKind::Unified) block.host = block.device;
    draft.publish({});
    return block.device;
  }

  if (is_mirrored(placement.kind) && traits_.discrete && placement.mirror == Mirror::Eager)
    draft.take_device();
  if (options.kind || options.pool != nullptr || placement.kind != AllocKind::HostPinned ||
      !traits_.discrete) {
    draft.take_host();
  } else if (!draft.try_take_host()) {
    block.placement.kind = AllocKind::HostAligned;
    block.placement.host_memory = HostMemory::Pageable;
    draft.take_host();
    ++pinned_fallbacks_;
  }
  if (placement.kind == AllocKind::Mapped || placement.kind == AllocKind::System ||
      (is_mirrored(placement.kind) && !traits_.discrete)) {
    block.device = block.host;
  }
  draft.publish({});
  return block.host;
}

BlockView Blocks::allocate_own(std::size_t bytes, const AllocOptions& options, CallSite site) {
  Recording::refuse("the growth of a Group");
  const BlockView block =
      registry_.find(allocate_from_pool(bytes, 1, options, site));  // a cached block can have no marks
  const AllocatorLock lock = pools_.lock();
  block.record->marks.owned = true;
  return block;
}

void Blocks::advise(const BlockView& block, const Region& range, Advice advice, int device) {
  if (!traits_.discrete || !pages_migrate(block.placement.kind)) return;
  {
    const AllocatorLock lock = pools_.lock();
    if (block.record->version.load() == block.version) block.record->marks.advised = true;
  }
  backend_.memory().advise(range.data, range.bytes, advice, device);
}

void Blocks::attach_mirror(BlockView& block) {
  Record& record = *block.record;
  const int device = block.placement.device_id;
  AllocatorLock lock = pools_.lock();

  BudgetedAllocator& pool = record.pools->allocator(Space::Device, device);
  const std::size_t lead = lead_of(record);
  const Request request =
      request_for(block.placement, block.bytes, std::size_t{1} << record.alignment_log2, lead != 0);
  // With no stream, since the mirror must be ready for every stream.
  const Allocation piece = reclaimer_.allocate(pool, request, {}, device, lock).memory;
  if (!piece) throw_out_of_memory(*record.pools, pool, device, block.bytes, Registry::label(block));
  block.bytes = record.bytes.load();  // a loose tail may have gone
  try {
    if (piece.is_unpooled()) registry_.index().insert_foreign(piece.address + lead, block.bytes, record);
  } catch (...) {
    pool.deallocate_idle(piece);
    throw;
  }
  backend_.memory().poison(piece.address + lead, block.bytes, nullptr);
  record.device_extent = piece.extent;
  piece.bind(record, registry_.index().pages());
  caches_.before_adding(block.bytes);
  registry_.set_mirror(block, piece.address + lead);
  block.device = piece.address + lead;
  lock.unlock();
  if (BlockObserver* const observer = record.observer.load()) observer->mirror_attached(block);
}

void Blocks::detach_mirror(BlockView& block, const StreamRef& last_use) noexcept {
  if (BlockObserver* const observer = block.record->observer.load())
    observer->mirror_leaving(block, last_use);
  const AllocatorLock lock = pools_.lock();
  block.bytes = block.record->bytes.load();
  registry_.set_mirror(block, nullptr);
  const Allocation piece = {std::exchange(block.record->device_extent, nullptr),
                            block.device - lead_of(*block.record)};
  if (piece.is_unpooled()) registry_.index().erase_foreign(block.device, *block.record);
  block.device = nullptr;
  block.record->pools->existing(Space::Device, block.placement.device_id).deallocate(piece, last_use);
}

[[gnu::cold, gnu::noinline]] void Blocks::throw_out_of_memory(const PoolSet& set,
                                                              const BudgetedAllocator& pool, int device,
                                                              std::size_t bytes, std::string_view label) {
  const Space space = pool.space();
  const std::string in_use = registry_.largest([&](const BlockView& block) {
    const Placement& placement = block.placement;
    if (pool.parent() != nullptr && block.record->pools != &set) return false;
    const bool here = !traits_.discrete || placement.device_id == device;
    return (block.record->host_extent != nullptr && host_space(placement) == space) ||
           (block.record->device_extent != nullptr && device_space(placement) == space && here);
  });
  std::string memory = space == Space::Pinned ? "pinned memory" : "host memory";
  if (space == Space::Device) memory = fmt::format("memory on device {}", device);
  if (space == Space::Unified) memory = "managed memory";
  const auto is_tight = [&](const BudgetedAllocator* limited) {
    return limited != nullptr && limited->budget() != no_budget && bytes + page_bytes > limited->own_room();
  };
  const BudgetedAllocator* const tight = is_tight(&pool) || !is_tight(pool.parent()) ? &pool : pool.parent();
  const bool budgeted = is_tight(tight);
  std::string limit = budgeted ? fmt::format(" of a budget of {}", readable(tight->budget())) : "";
  if (budgeted && tight->parent() == nullptr) {
    limit += fmt::format(" (TWINMEM_{}_BUDGET)", space == Space::Pinned ? "PINNED" : "DEVICE");
  }
  throw OutOfMemory(fmt::format(
      "twinmem: cannot allocate {} of {}{}{}: the pool{} holds {}{}. In use: {}. {}", readable(bytes), memory,
      label.empty() ? "" : " for", in_quotes(label), in_quotes(set.name()), readable(pool.reserved_bytes()),
      limit, in_use.empty() ? "no blocks" : in_use,
      budgeted ? "Release blocks, or graphs with temporaries, or raise the budget"
               : "The driver or the system has no more; release blocks or ask for less"));
}

}  // namespace twinmem::detail
