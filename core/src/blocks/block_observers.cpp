#include "blocks/block_observers.hpp"

#include <fmt/core.h>

#include <utility>
#include <vector>

namespace twinmem::detail {

void BlockObservers::observe(const BlockView& block, std::string_view label, CallSite site, CallTime time) {
  attach(block, label, site, time);
}

void BlockObservers::attach(const BlockView& block, std::string_view label, CallSite site,
                            std::optional<CallTime> time) {
  Record& record = *block.record;
  const auto wanted = [&] { return is_live(block) && !record.flags.observed; };
  AllocatorLock lock = context_.pools.lock();
  if (!wanted()) return;
  const BlockFlags flags = record.flags;
  const std::size_t front_margin = front_margin_of(record);
  lock.unlock();
  std::unique_ptr<BlockObserver> observer =
      observer_.load()->observe(block, flags, front_margin, label, site);
  if (time) observer->took(*time);
  lock.lock();
  const bool races_with_cache = !time && record.cacheable;
  if (races_with_cache) context_.caches.lock_all();
  if (wanted()) {
    record.flags.observed = true;
    record.observer = observer.release();
  }
  if (races_with_cache) context_.caches.unlock_all();
  lock.unlock();
}

void BlockObservers::start(Observer& observer) {
  std::vector<std::pair<BlockView, std::string>> live;
  {
    const AllocatorLock lock = context_.pools.lock();
    if (context_.config.check) context_.caches.disable();
    observer_ = &observer;
    context_.registry.for_each(
        [&](const BlockView& block) { live.emplace_back(block, Registry::label(block)); });
  }
  for (const auto& [block, label] : live) attach(block, label, {}, std::nullopt);
}

BlockChecks* BlockObservers::checks_at(const void* ptr) const noexcept {
  if (!context_.config.check) return nullptr;
  const BlockView block = context_.registry.find(ptr);
  const BlockObserver* const observer = block ? block.record->observer.load() : nullptr;
  return observer != nullptr ? observer->checks() : nullptr;
}

void BlockObservers::expose_to_host(const void* ptr) const noexcept {
  if (BlockChecks* const checks = checks_at(ptr)) checks->expose_to_host();
}

void BlockObservers::skip_checks_at_release(const BlockView& block) noexcept {
  const BlockObserver* const observer = block.record->observer.load();
  if (observer != nullptr && observer->checks() != nullptr) observer->checks()->skip_checks_at_release();
}

std::string BlockObservers::why_unknown(const void* ptr, std::string_view otherwise) const {
  Observer* const observer = observer_.load();
  const std::string released = observer != nullptr ? observer->describe_released(ptr) : "";
  return released.empty() ? std::string(otherwise)
                          : fmt::format("check: it is {}, which was released already", released);
}

void BlockObservers::flush_released() noexcept {
  if (Observer* const observer = observer_.load()) observer->flush_released();
}

}  // namespace twinmem::detail
