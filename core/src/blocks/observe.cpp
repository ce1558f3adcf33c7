// Blocks while diagnostics are on.
#include <fmt/core.h>

#include <utility>
#include <vector>

#include "blocks/draft.hpp"

namespace twinmem::detail {

[[gnu::noinline]] void* Blocks::allocate_observed(Placement placement, std::size_t bytes,
                                                  std::size_t alignment, const AllocOptions& options,
                                                  CallSite site) {
  const Phase phase(timeline_, "allocate", options.label, bytes);
  AllocOptions used = options;
  if (checks_) used.stream = {};  // margins are painted at once
  void* const ptr = allocate_any(placement, bytes, alignment, used, checks_);
  introduce(ptr, options.label, site);
  return ptr;
}

void Blocks::introduce(const void* ptr, std::string_view label, CallSite site) {
  const BlockView block = registry_.find(ptr);
  try {
    observe(block, label, site);
  } catch (...) {
    release_own(block, {});
    throw;
  }
}

void Blocks::observe(const BlockView& block, std::string_view label, CallSite site) {
  Record& record = *block.record;
  const auto wanted = [&] { return record.version.load() == block.version && !record.marks.observed; };
  AllocatorLock lock = pools_.lock();
  if (!wanted()) return;
  const Marks marks = record.marks;
  const std::size_t lead = lead_of(record);
  lock.unlock();
  std::unique_ptr<BlockObserver> observer = observer_.load()->observe(block, marks, lead, label, site);
  lock.lock();
  if (wanted()) {
    record.marks.observed = true;
    record.observer = observer.release();
  }
  lock.unlock();
}

void Blocks::report_to(Observer& observer) {
  std::vector<std::pair<BlockView, std::string>> live;
  {
    const AllocatorLock lock = pools_.lock();
    caches_.disable();
    observer_ = &observer;
    registry_.for_each([&](const BlockView& block) { live.emplace_back(block, Registry::label(block)); });
  }
  for (const auto& [block, label] : live) observe(block, label, {});
}

void Blocks::expose(const void* ptr) const noexcept {
  if (!checks_) return;
  const BlockView block = registry_.find(ptr);
  const BlockObserver* const observer = block ? block.record->observer.load() : nullptr;
  if (observer != nullptr && observer->guard() != nullptr) observer->guard()->expose();
}

void Blocks::stop_guarding(const BlockView& block) noexcept {
  const BlockObserver* const observer = block.record->observer.load();
  if (observer != nullptr && observer->guard() != nullptr) observer->guard()->abandon();
}

std::string Blocks::why_unknown(const void* ptr, std::string_view otherwise) const {
  Observer* const observer = observer_.load();
  const std::string released = observer != nullptr ? observer->describe_released(ptr) : "";
  return released.empty() ? std::string(otherwise)
                          : fmt::format("check: it is {}, which was released already", released);
}

}  // namespace twinmem::detail
