#pragma once

#include "base/host_memory.hpp"
#include "base/naming.hpp"
#include "blocks/blocks.hpp"

namespace twinmem::detail {

/// What lies before a guarded block in its piece, so that it starts a page.
inline std::size_t lead_for(std::size_t alignment) { return std::max(alignment, system_page()); }
inline std::size_t lead_of(const Record& record) {
  return record.marks.guarded ? lead_for(std::size_t{1} << record.alignment_log2) : 0;
}

/// A block in the making. It holds the allocator's lock, and gives everything back unless it is published.
class Blocks::Draft {
 public:
  Draft(Blocks& blocks, const Placement& placement, std::size_t bytes, std::size_t alignment,
        const AllocOptions& options, const StreamRef& stream, bool guarded)
      : owner_(blocks),
        lock_(blocks.pools_.lock()),
        pools_(blocks.pools_of(options)),
        alignment_(alignment),
        lead_(guarded ? lead_for(alignment) : 0),
        request_(blocks.request_for(placement, bytes, alignment, guarded)),
        label_(options.label),
        stream_(stream),
        block_{.record = &blocks.registry_.draft(options.label), .placement = placement, .bytes = bytes} {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  ~Draft() {
    if (published_) [[likely]] {
      return;
    }
    for (const Part* part : {&host_, &device_}) {
      if (!part->taken.memory) continue;
      if (part->taken.pending) {
        part->pool->deallocate(part->taken.memory, stream_);
      } else {
        part->pool->deallocate_idle(part->taken.memory);
      }
    }
    for (const std::byte* first : {block_.host, block_.device}) {
      owner_.registry_.index().erase_foreign(first, *block_.record);
    }
    owner_.registry_.discard(*block_.record);
  }

  BlockView& block() { return block_; }

  bool try_take_host() { return try_take(host_, owner_.host_space(block_.placement), block_.host); }
  void take_host() {
    if (!try_take_host()) fail(host_);
  }
  void take_device() {
    if (!try_take(device_, owner_.device_space(block_.placement), block_.device)) fail(device_);
  }

  void publish(Marks marks) noexcept {
    published_ = true;
    const bool named = &pools_ != &owner_.pools_.shared();
    if (named) pools_.add_block();
    marks.guarded = lead_ != 0;
    marks.apart = named || !owner_.config_.pool;
    owner_.publish(block_, pools_, host_.taken.memory, device_.taken, alignment_, stream_, marks, lock_);
  }

 private:
  struct Part {
    BudgetedAllocator* pool = nullptr;
    BudgetedAllocator::Result taken;
  };

  bool try_take(Part& part, Space space, std::byte*& address) {
    part.pool = &pools_.allocator(space, block_.placement.device_id);
    part.taken = owner_.reclaimer_.allocate(*part.pool, request_, stream_, block_.placement.device_id, lock_);
    if (!part.taken.memory) return false;
    if (part.taken.memory.is_unpooled()) [[unlikely]] {
      owner_.registry_.index().insert_foreign(part.taken.memory.address + lead_, block_.bytes,
                                              *block_.record);
    }
    address = part.taken.memory.address + lead_;
    return true;
  }
  [[noreturn]] void fail(const Part& part) {
    owner_.throw_out_of_memory(pools_, *part.pool, block_.placement.device_id, block_.bytes, label_);
  }

  Blocks& owner_;
  AllocatorLock lock_;
  PoolSet& pools_;
  std::size_t alignment_;
  std::size_t lead_;
  Request request_;
  std::string_view label_;
  StreamRef stream_;
  BlockView block_;
  Part host_;
  Part device_;
  bool published_ = false;
};

inline void Blocks::publish(const BlockView& block, PoolSet& pools, const Allocation& host,
                            const BudgetedAllocator::Result& device, std::size_t alignment,
                            const StreamRef& stream, Marks marks, AllocatorLock& lock) noexcept {
  Record& record = *block.record;
  record.pools = &pools;
  record.host_extent = host.extent;
  record.device_extent = device.memory.extent;
  record.alignment_log2 = static_cast<std::uint8_t>(std::countr_zero(alignment));
  record.marks = marks;
  record.uploaded = false;
  // Whoever releases it unused must not take it for idle.
  record.busy_on.store(device.pending ? stream.id : no_stream, std::memory_order_relaxed);
  if (host) host.bind(record, registry_.index().pages());
  if (device.memory) device.memory.bind(record, registry_.index().pages());
  caches_.before_adding(Registry::copies(block) * block.bytes);
  registry_.publish(record, block);
  lock.unlock();
  if (block.device != nullptr) streams_.note_used(block.placement.device_id);
  if (traits_.simulated && device.memory) [[unlikely]] {
    backend_.memory().poison(block.device, block.bytes, device.pending ? stream.native : nullptr);
  }
}

/// Advice and protection work on whole pages, so migrating and guarded blocks share none.
inline Request Blocks::request_for(const Placement& placement, std::size_t bytes, std::size_t alignment,
                                   bool guarded) const {
  if (guarded) [[unlikely]] {
    return {lead_for(alignment) + round_up(bytes + loose_tail_bytes + least_margin, system_page()),
            lead_for(alignment)};
  }
  if (!pages_migrate(placement.kind) || !traits_.discrete) return {bytes, alignment};
  return {round_up(bytes, system_page()), std::max(alignment, system_page())};
}

inline Space Blocks::host_space(const Placement& placement) const {
  return placement.host_memory == HostMemory::Pinned ? Space::Pinned : Space::Pageable;
}

inline Space Blocks::device_space(const Placement& placement) const {
  if (!traits_.discrete) return Space::Pageable;
  return placement.kind == AllocKind::Unified ? Space::Unified : Space::Device;
}

inline bool is_mirrored(AllocKind kind) {
  return kind == AllocKind::HostPinned || kind == AllocKind::HostAligned;
}

}  // namespace twinmem::detail
