#include "tracking/eviction_order.hpp"

#include <thread>
#include <utility>

namespace twinmem::detail {

EvictionOrder::Entry::Entry(EvictionOrder& order, const BlockView& block)
    : order_(order), list_(&order.unpinned_) {
  const std::scoped_lock lock(order_.mutex_);
  position_ = list_->insert(list_->end(), block);
}

EvictionOrder::Entry::~Entry() {
  const std::scoped_lock lock(order_.mutex_);
  list_->erase(position_);
}

void EvictionOrder::Entry::mark_recently_used(bool pinned) noexcept {
  const std::scoped_lock lock(order_.mutex_);
  std::list<BlockView>& list = pinned ? order_.pinned_ : order_.unpinned_;
  list.splice(list.end(), *std::exchange(list_, &list), position_);
}

// A thread that has locked a block in this list never asks for device memory, so waiting for that lock cannot
// deadlock. The version is compared because a released block's entry is removed a moment after the release,
// and its record may describe another block by then.
BlockView EvictionOrder::lock_oldest(int device) {
  for (;; std::this_thread::yield()) {
    const std::scoped_lock lock(mutex_);
    bool try_again = false;
    for (const BlockView& block : unpinned_) {
      Record& record = *block.record;
      if (block.placement.device_id != device) continue;
      if (record.lock.try_lock()) {
        if (record.version.load() == block.version) return record.view();
        record.lock.unlock();
      }
      try_again = true;
    }
    if (!try_again) return {};
  }
}

}  // namespace twinmem::detail
