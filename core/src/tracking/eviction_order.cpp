#include "tracking/eviction_order.hpp"

#include <thread>
#include <utility>

namespace twinmem::detail {

EvictionOrder::Entry::Entry(EvictionOrder& order, const BlockView& block)
    : order_(order), list_(&order.idle_) {
  const std::scoped_lock lock(order_.mutex_);
  position_ = list_->insert(list_->end(), block);
}

EvictionOrder::Entry::~Entry() {
  const std::scoped_lock lock(order_.mutex_);
  list_->erase(position_);
}

void EvictionOrder::Entry::touch(bool in_use) noexcept {
  const std::scoped_lock lock(order_.mutex_);
  std::list<BlockView>& list = in_use ? order_.in_use_ : order_.idle_;
  list.splice(list.end(), *std::exchange(list_, &list), position_);
}

// Whoever holds the lock of a block in this list never asks for device memory, so waiting for one cannot
// deadlock. A released block's entry goes just after the block, and its record may by then be another's:
// hence the version.
BlockView EvictionOrder::lock_oldest(int device) {
  for (;; std::this_thread::yield()) {
    const std::scoped_lock lock(mutex_);
    bool try_again = false;
    for (const BlockView& block : idle_) {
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
