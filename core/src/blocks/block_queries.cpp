#include "blocks/block_queries.hpp"

#include <fmt/core.h>

#include "base/warnings.hpp"

namespace twinmem::detail {

AllocatorLock BlockQueries::lock_for_totals() const noexcept {
  AllocatorLock lock = context_.pools.lock();
  context_.caches.drain();
  return lock;
}

std::size_t BlockQueries::count() const noexcept {
  const AllocatorLock lock = lock_for_totals();
  return context_.registry.count();
}

AllocOptions BlockQueries::options_of(const BlockView& block, std::string& label) const {
  const AllocatorLock lock = context_.pools.lock();
  label = Registry::label(block);
  AllocOptions options = {.kind = block.placement.kind,
                          .label = label,
                          .alignment = std::size_t{1} << block.record->alignment_log2,
                          .device = block.placement.device_id,
                          .mirror = block.placement.mirror,
                          .pool = block.record->pools->owner()};
  if (block.record->flags.default_kind && options.kind == context_.config.kind) options.kind.reset();
  return options;
}

std::string BlockQueries::describe(const BlockView& block) const {
  const AllocatorLock lock = context_.pools.lock();
  return Registry::describe(block);
}

std::string BlockQueries::label_of(const BlockView& block) const {
  const AllocatorLock lock = context_.pools.lock();
  return std::string(Registry::label(block));
}

std::string BlockQueries::list(const std::function<bool(const BlockView&)>& wanted) const {
  const AllocatorLock lock = context_.pools.lock();
  return context_.registry.largest(wanted);
}

BlockFlags BlockQueries::flags_of(const BlockView& block) const {
  const AllocatorLock lock = context_.pools.lock();
  return block.record->flags;
}

bool BlockQueries::is_consistent() const {
  const AllocatorLock lock = lock_for_totals();
  return context_.registry.is_consistent() && context_.pools.is_consistent();
}

Stats BlockQueries::stats() const {
  const AllocatorLock lock = lock_for_totals();
  Stats stats = {};
  stats.live_bytes = context_.registry.live_bytes();
  stats.peak_bytes = context_.registry.peak_bytes();
  stats.reserved_bytes = context_.pools.reserved_bytes();
  stats.upstream_allocations = context_.pools.upstream_allocations();
  stats.pinned_fallbacks = context_.pinned_fallbacks;
  stats.live_blocks = context_.registry.count();
  return stats;
}

std::size_t BlockQueries::reserved_bytes() const {
  const AllocatorLock lock = context_.pools.lock();
  return context_.pools.reserved_bytes();
}

void BlockQueries::warn_of_leaks() const {
  AllocatorLock lock = lock_for_totals();
  if (context_.registry.count() == 0) return;
  const std::string line = fmt::format("finalize: {} block(s) not released: {}", context_.registry.count(),
                                       context_.registry.largest([](const BlockView&) { return true; }));
  lock.unlock();
  warn(line);
}

}  // namespace twinmem::detail
