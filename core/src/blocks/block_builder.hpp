#pragma once

#include "blocks/block_context.hpp"

namespace twinmem::detail {

/// Throws the `OutOfMemory` for a request that `allocator` has refused, which lists the blocks that use its
/// memory. It releases the allocator's lock while diagnostics record the failure.
[[noreturn]] void throw_out_of_memory(BlockContext& context, const PoolSet& pools,
                                      const BudgetedAllocator& allocator, int device, std::size_t bytes,
                                      std::string_view label, AllocatorLock& lock);

/// Holds what a new block's record gets besides its addresses.
struct BlockMemory {
  PoolSet* pools;
  Allocation host;
  BudgetedAllocator::Result device;
  std::size_t alignment;
  BlockFlags flags = {};
};

/// Makes a block visible to lookups, and releases the lock. `stream` is the one that the memory is ready for.
inline void publish(BlockContext& context, const BlockView& block, const BlockMemory& memory,
                    const StreamRef& stream, AllocatorLock& lock) noexcept {
  Record& record = *block.record;
  record.pools = memory.pools;
  record.host_extent = memory.host.extent;
  record.device_extent = memory.device.memory.extent;
  record.alignment_log2 = static_cast<std::uint8_t>(std::countr_zero(memory.alignment));
  record.flags = memory.flags;
  record.uploaded = false;
  // The block may be released unused on another stream, while its memory's earlier work is still running.
  record.busy_on.store(memory.device.pending ? stream.id : no_stream, std::memory_order_relaxed);
  PageMap& pages = context.registry.index().pages();
  if (memory.host) memory.host.bind(record, pages);
  if (memory.device) memory.device.memory.bind(record, pages);
  context.caches.before_adding(Registry::copies(block) * block.bytes);
  context.registry.publish(record, block);
  lock.unlock();
  if (block.device != nullptr) context.streams.note_used(block.placement.device_id);
  if (context.traits.simulated && memory.device) [[unlikely]] {
    context.backend.memory().poison(block.device, block.bytes,
                                    memory.device.pending ? stream.native : nullptr);
  }
}

/// Collects the record and the sides of a new block under the allocator's lock. Unless `publish` is called,
/// the destructor gives everything back.
class BlockBuilder {
 public:
  BlockBuilder(BlockContext& context, PoolSet& pools, const Placement& placement, std::size_t bytes,
               std::size_t alignment, std::string_view label, const StreamRef& stream, bool margins)
      : context_(context),
        lock_(context.pools.lock()),
        pools_(pools),
        alignment_(alignment),
        front_margin_(margins ? lead_for(alignment) : 0),
        request_(context.placer.request_for(placement, bytes, alignment, margins)),
        label_(label),
        stream_(stream),
        block_{.record = &context.registry.new_record(label), .placement = placement, .bytes = bytes} {}
  BlockBuilder(const BlockBuilder&) = delete;
  BlockBuilder& operator=(const BlockBuilder&) = delete;
  ~BlockBuilder() {
    if (!published_) [[unlikely]] {
      undo();
    }
  }

  BlockView& block() { return block_; }

  bool try_allocate_host() { return try_allocate(host_, Placer::host_space(block_.placement), block_.host); }
  // These two throw `OutOfMemory` if there is no room.
  void allocate_host() {
    if (!try_allocate_host()) fail(host_);
  }
  void allocate_device() {
    if (!try_allocate(device_, context_.placer.device_space(block_.placement), block_.device)) fail(device_);
  }

  void publish(BlockFlags flags) noexcept {
    published_ = true;
    const bool named = &pools_ != &context_.pools.shared();
    if (named) pools_.add_block();
    flags.has_margins = front_margin_ != 0;
    flags.special_memory = named || !context_.config.pool;
    detail::publish(context_, block_, {&pools_, host_.result.memory, device_.result, alignment_, flags},
                    stream_, lock_);
  }

 private:
  struct SideMemory {
    BudgetedAllocator* allocator = nullptr;
    BudgetedAllocator::Result result;
  };

  bool try_allocate(SideMemory& side, Space space, std::byte*& address) {
    const int device = block_.placement.device_id;
    side.allocator = &pools_.allocator(space, device);
    side.result = context_.reclaimer.allocate(*side.allocator, request_, stream_, device, lock_);
    const Allocation& memory = side.result.memory;
    if (!memory) return false;
    if (memory.is_unpooled()) [[unlikely]] {
      context_.registry.index().insert_unpooled(memory.address + front_margin_, block_.bytes, *block_.record);
    }
    address = memory.address + front_margin_;
    return true;
  }
  [[noreturn]] void fail(const SideMemory& side) {
    throw_out_of_memory(context_, pools_, *side.allocator, block_.placement.device_id, block_.bytes, label_,
                        lock_);
  }
  void undo() noexcept;

  BlockContext& context_;
  AllocatorLock lock_;
  PoolSet& pools_;
  std::size_t alignment_;
  std::size_t front_margin_;
  Request request_;
  std::string_view label_;
  StreamRef stream_;
  BlockView block_;
  SideMemory host_;
  SideMemory device_;
  bool published_ = false;
};

}  // namespace twinmem::detail
