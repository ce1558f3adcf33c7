// Setting up, and questions about blocks and their totals.
#include "blocks/blocks.hpp"

#include <fmt/core.h>

#include "base/address_sanitizer.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {

Blocks::Blocks(Streams& streams, Registry& registry, PoolDirectory& pools, Reclaimer& reclaimer,
               const Config& config, Timeline* timeline)
    : streams_(streams),
      backend_(streams.backend()),
      registry_(registry),
      pools_(pools),
      reclaimer_(reclaimer),
      config_(config),
      traits_(backend_.traits()),
      timeline_(timeline),
      checks_(config.check),
      // AddressSanitizer must hear of each release of host memory.
      caches_(registry, traits_.discrete ? Space::Device : Space::Pageable,
              traits_.discrete || !address_sanitizer_present()),
      user_captures_(streams, pools, reclaimer) {
  pools.shared().set_cache_drain([this] { caches_.drain(); });
}

AllocatorLock Blocks::lock_for_totals() const noexcept {
  AllocatorLock lock = pools_.lock();
  caches_.drain();
  return lock;
}

void Blocks::drop_cache_of(const StreamState& stream) noexcept {
  const AllocatorLock lock = pools_.lock();
  caches_.remove(stream);
}

void Blocks::lock_for_fork() noexcept {
  AllocatorLock lock = pools_.lock();
  caches_.lock_all();
  held_for_fork_ = std::move(lock);
}

void Blocks::unlock_after_fork() noexcept {
  const AllocatorLock lock = std::move(held_for_fork_);
  caches_.unlock_all();
}

std::size_t Blocks::count() const noexcept {
  const AllocatorLock lock = lock_for_totals();
  return registry_.count();
}

AllocOptions Blocks::options_of(const BlockView& block, std::string& label) const {
  const AllocatorLock lock = pools_.lock();
  label = Registry::label(block);
  AllocOptions options = {.kind = block.placement.kind,
                          .label = label,
                          .alignment = std::size_t{1} << block.record->alignment_log2,
                          .device = block.placement.device_id,
                          .mirror = block.placement.mirror,
                          .pool = block.record->pools->owner()};
  if (options.kind == config_.kind) options.kind.reset();  // so that it may still fall back to pageable
  return options;
}

std::string Blocks::describe(const BlockView& block) const {
  const AllocatorLock lock = pools_.lock();
  return Registry::describe(block);
}

std::string Blocks::list(const std::function<bool(const BlockView&)>& wanted) const {
  const AllocatorLock lock = pools_.lock();
  return registry_.largest(wanted);
}

Marks Blocks::marks_of(const BlockView& block) const {
  const AllocatorLock lock = pools_.lock();
  return block.record->marks;
}

bool Blocks::valid() const {
  const AllocatorLock lock = lock_for_totals();
  return registry_.valid() && pools_.is_consistent();
}

Stats Blocks::stats() const {
  const AllocatorLock lock = lock_for_totals();
  Stats stats = {};
  stats.live_bytes = registry_.live_bytes();
  stats.peak_bytes = registry_.peak_bytes();
  stats.reserved_bytes = pools_.reserved_bytes();
  stats.upstream_allocations = pools_.upstream_allocations();
  stats.pinned_fallbacks = pinned_fallbacks_;
  stats.live_blocks = registry_.count();
  return stats;
}

void Blocks::report_leaks() const {
  AllocatorLock lock = lock_for_totals();
  if (registry_.count() == 0) return;
  const std::string line = fmt::format("finalize: {} block(s) not released: {}", registry_.count(),
                                       registry_.largest([](const BlockView&) { return true; }));
  lock.unlock();
  warn(line);
}

}  // namespace twinmem::detail
