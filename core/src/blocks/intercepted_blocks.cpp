#include "blocks/intercepted_blocks.hpp"

namespace twinmem::detail {

void* InterceptedBlocks::allocate(std::size_t bytes, const AllocOptions& options) {
  const BlockView block = blocks_.allocate_owned(bytes, options, {});
  try {
    const AllocatorLock lock = context_.pools.lock();
    by_address_.emplace(address_of(block.first()), InterceptedBlock{block});
  } catch (...) {
    blocks_.release_owned(block, {});
    throw;
  }
  return block.first();
}

bool InterceptedBlocks::free(const void* first, const StreamRef& last_use, bool idle) {
  AllocatorLock lock = context_.pools.lock();
  const auto node = by_address_.extract(address_of(first));
  lock.unlock();
  if (!node) return false;
  auto& [block, unregistered] = node.mapped();
  if (unregistered) {
    unregistered->idle = idle;
    blocks_.releaser().deallocate(*unregistered, last_use);
  } else {
    using Caller = BlockReleaser::Caller;
    blocks_.releaser().release(block, last_use, idle ? Caller::OwnerAfterWait : Caller::Owner);
  }
  const Placement& placement = block.placement;
  const Space space = placement.kind == AllocKind::Device ? context_.placer.device_space(placement)
                                                          : Placer::host_space(placement);
  lock.lock();
  if (Pool* const pool = context_.pools.shared().existing(space, placement.device_id).as_pool())
    pool->limit_idle_slabs(lock);
  return true;
}

void InterceptedBlocks::set_label(const void* first, std::string_view label) {
  AllocatorLock lock = context_.pools.lock();
  const auto found = by_address_.find(address_of(first));
  if (found == by_address_.end() || found->second.unregistered) return;
  Record& record = *found->second.block.record;
  Registry::set_label(record, label);
  lock.unlock();
  if (BlockObserver* const observer = record.observer.load()) observer->relabel(label);
}

void InterceptedBlocks::unregister(const void* address) {
  const std::optional<InterceptedBlock> found = find(address, 1);
  if (!found || found->unregistered) return;
  const std::optional<ReleasedBlock> released = blocks_.releaser().unregister(found->block);
  const AllocatorLock lock = context_.pools.lock();
  if (InterceptedBlock* const entry = find_locked(address, 1); entry != nullptr && released)
    entry->unregistered = released;
}

InterceptedBlock* InterceptedBlocks::find_locked(const void* first, std::size_t bytes) {
  const auto after = by_address_.upper_bound(address_of(first));
  if (after == by_address_.begin()) return nullptr;
  auto& [start, entry] = *std::prev(after);
  const std::size_t offset = address_of(first) - start;
  return offset < entry.block.bytes && bytes <= entry.block.bytes - offset ? &entry : nullptr;
}

std::optional<InterceptedBlock> InterceptedBlocks::find(const void* first, std::size_t bytes) {
  const AllocatorLock lock = context_.pools.lock();
  const InterceptedBlock* const entry = find_locked(first, bytes);
  return entry != nullptr ? std::optional(*entry) : std::nullopt;
}

std::vector<InterceptedBlock> InterceptedBlocks::all() const {
  std::vector<InterceptedBlock> entries;
  const AllocatorLock lock = context_.pools.lock();
  entries.reserve(by_address_.size());
  for (const auto& [start, entry] : by_address_) entries.push_back(entry);
  return entries;
}

}  // namespace twinmem::detail
