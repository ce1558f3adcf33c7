#include "blocks/block_releaser.hpp"

#include <algorithm>

#include "base/warnings.hpp"

namespace twinmem::detail {

class BlockReleaser::Locks {
 public:
  Locks(const BlockView& block, const PoolDirectory& pools)
      : record_(block.one_sided() ? RecordLock() : RecordLock(block.record->lock)),
        allocator_(pools.lock()) {}
  Locks(Locks&&) = default;
  /// A fork takes the allocator's lock, and must not find an unused record locked. The record is therefore
  /// unlocked first.
  ~Locks() {
    if (record_) record_.unlock();
  }

 private:
  using RecordLock = std::unique_lock<decltype(Record::lock)>;

  RecordLock record_;
  AllocatorLock allocator_;
};

void BlockReleaser::add_listener(ReleaseListener& listener) noexcept {
  const AllocatorLock lock = context_.pools.lock();
  for (const ReleaseListener* listed = listeners_; listed != nullptr; listed = listed->next_listener) {
    if (listed == &listener) return;
  }
  listener.next_listener = listeners_;
  listeners_ = &listener;
}

[[gnu::noinline]] void BlockReleaser::call_listeners(const BlockView& block, Caller caller) noexcept {
  if (!is_live(block)) return;
  if (caller == Caller::Program) {
    const AllocatorLock lock = context_.pools.lock();
    if (block.record->flags.owned) return;
  }
  for (ReleaseListener* listener = listeners_; listener != nullptr; listener = listener->next_listener)
    listener->before_release(block);
}

bool BlockReleaser::release(const BlockView& block, StreamRef stream, Caller caller) noexcept {
  // The cold calls in this function get copies, so that the compiler can keep the originals in registers.
  if (has_listeners()) [[unlikely]] {
    call_listeners(BlockView(block), caller);
    if (release_to_cache(block.record, block.device, stream)) return true;
  }
  return release_from_registry(block, stream, caller);
}

bool BlockReleaser::release_from_registry(const BlockView& block, StreamRef stream, Caller caller) noexcept {
  Record& record = *block.record;
  std::unique_ptr<BlockState> state;  // It is destroyed after the locks are released.
  Locks locks(block, context_.pools);
  const StreamId busy_on = record.busy_on.load(std::memory_order_relaxed);
  // If twinmem's own work on the block may be on another stream, the release follows all streams.
  // The test means `busy_on != no_stream && busy_on != stream.id`, with one branch that is easy to predict.
  if (std::min(busy_on, busy_on ^ stream.id) != 0) stream = {};
  if (record.flags.any()) [[unlikely]] {
    if (!record.flags.any_but_observed())
      return release_observed(BlockView(block), StreamRef(stream), caller, std::move(locks));
    return release_with_flags(BlockView(block), StreamRef(stream), caller, std::move(locks));
  }
  if (!end(block)) return false;
  const bool temporary = stream.state != nullptr && block.placement.kind == AllocKind::Device &&
                         !record.cacheable && context_.registry.is_recent(record);
  if (temporary && context_.caches.admit(record, *stream.state)) return true;
  state = std::move(record.state);
  deallocate_sides(remove_from_registry(block), stream);
  return true;
}

bool BlockReleaser::end(const BlockView& block) noexcept {
  return block.record->cacheable ? context_.caches.end(BlockView(block)) : block.record->end(block.version);
}

ReleasedBlock BlockReleaser::remove_from_registry(const BlockView& block) noexcept {
  Record& record = *block.record;
  // Since the caller's lookup, the mirror may have changed, and the uncertain bytes may have been dropped.
  const ReleasedBlock released = {
      {&record, block.version, block.placement, block.host, record.device.load(std::memory_order_relaxed),
       record.bytes.load(std::memory_order_relaxed)},
      record.flags,
      record.pools,
      record.host_extent,
      record.device_extent,
      front_margin_of(record),
      record.busy_on.load(std::memory_order_relaxed) != no_stream};
  context_.registry.remove(released.block);
  return released;
}

std::optional<BlockReleaser::Unregistered> BlockReleaser::unregister_and_unlock(const BlockView& block,
                                                                                Caller caller,
                                                                                Locks locks) noexcept {
  const Locks held = std::move(locks);  // A parameter might live until the end of the caller's statement.
  Record& record = *block.record;
  if ((record.flags.owned && caller == Caller::Program) || !end(block)) return std::nullopt;
  Unregistered unregistered = {std::move(record.state),
                               std::unique_ptr<BlockObserver>(record.observer.exchange(nullptr)),
                               remove_from_registry(block)};
  context_.registry.index().erase_unpooled(unregistered.released.block.host, record);
  context_.registry.index().erase_unpooled(unregistered.released.block.device, record);
  return unregistered;
}

[[gnu::noinline]] bool BlockReleaser::release_observed(const BlockView& block, const StreamRef& stream,
                                                       Caller caller, Locks locks) noexcept {
  std::unique_ptr<BlockObserver> observer;
  {
    const Locks held = std::move(locks);
    if (!is_live(block)) return false;
    block.record->flags.observed = false;
    observer.reset(block.record->observer.exchange(nullptr));
  }
  CallTimer timer;
  const bool released =
      release_to_cache(block.record, block.device, stream) || release_from_registry(block, stream, caller);
  observer->took(timer.finish());
  return released;
}

[[gnu::noinline]] bool BlockReleaser::release_with_flags(const BlockView& block, const StreamRef& stream,
                                                         Caller caller, Locks locks) noexcept {
  const std::optional<Unregistered> unregistered = unregister_and_unlock(block, caller, std::move(locks));
  if (!unregistered) return false;
  const ReleasedBlock& released = unregistered->released;
  const std::size_t bytes = released.block.bytes;
  std::optional<CallTimer> timer;
  if (unregistered->observer) timer.emplace();
  if (released.flags.advised) {
    or_warn("clearing a block's advice",
            [&] { context_.backend.memory().advise(block.host, bytes, Advice::None, 0); });
  }
  if (released.flags.adopted) {
    if (released.worked_on || !released.flags.from_other_allocator)
      or_warn("release of an adopted array", [&] { context_.streams.wait(stream); });
    unpin(block.placement, block.host, bytes);
  }
  if (!unregistered->observer || !unregistered->observer->ended(released, stream))
    deallocate(released, stream);
  if (timer) unregistered->observer->took(timer->finish());
  return true;
}

void BlockReleaser::deallocate(const ReleasedBlock& released, const StreamRef& stream) noexcept {
  ReleasedBlock whole = released;
  BlockView& block = whole.block;
  if (whole.host_extent != nullptr) block.host -= whole.front_margin;
  if (whole.device_extent != nullptr) block.device -= whole.front_margin;
  AllocatorLock lock = context_.pools.lock();
  if (const GraphOwnedBlocks::Entry* const entry = context_.graph_owned_blocks.find(released.block.first())) {
    const auto keep = [&](Space space, const Allocation& memory) {
      if (memory)
        entry->memory->keep(whole.pools->existing(space, block.placement.device_id), memory,
                            entry->released_in);
    };
    keep(context_.placer.device_space(block.placement), {whole.device_extent, block.device});
    keep(Placer::host_space(block.placement), {whole.host_extent, block.host});
    context_.graph_owned_blocks.remove(released.block.first());
  } else {
    deallocate_sides(whole, stream);
  }
  context_.pools.after_release(*whole.pools, lock);
}

void BlockReleaser::deallocate_sides(const ReleasedBlock& released, const StreamRef& stream) noexcept {
  const BlockView& block = released.block;
  const auto allocator_of = [&](Space space) -> BudgetedAllocator& {
    return released.pools->existing(space, block.placement.device_id);
  };
  if (released.device_extent != nullptr) {
    allocator_of(context_.placer.device_space(block.placement))
        .deallocate({released.device_extent, block.device}, StreamRef(stream));
  }
  if (released.host_extent == nullptr) return;
  // Kernels cannot reach a `HostOnly` block, so only twinmem's own copies and host functions can be using it.
  const bool idle = block.placement.kind == AllocKind::HostOnly && !stream && !released.worked_on &&
                    context_.streams.pending_host_work() == 0;
  BudgetedAllocator& allocator = allocator_of(Placer::host_space(block.placement));
  const Allocation memory = {released.host_extent, block.host};
  idle ? allocator.deallocate_idle(memory) : allocator.deallocate(memory, StreamRef(stream));
}

void BlockReleaser::unpin(Placement placement, void* host, std::size_t bytes) noexcept {
  if (placement.host_memory != HostMemory::Pinned) return;
  context_.backend.memory().unpin(host, placement.device_id);
  const AllocatorLock lock = context_.pools.lock();
  context_.pools.shared().existing(Space::Pinned, placement.device_id).refund(bytes);
}

}  // namespace twinmem::detail
