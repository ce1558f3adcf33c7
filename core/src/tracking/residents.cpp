#include "tracking/residents.hpp"

#include <thread>
#include <utility>

namespace twinmem::detail {

Residents::Seat::Seat(Residents& residents, const BlockView& block)
    : residents_(residents), list_(&residents.idle_) {
  const std::scoped_lock lock(residents_.mutex_);
  entry_ = list_->insert(list_->end(), block);
}

Residents::Seat::~Seat() {
  const std::scoped_lock lock(residents_.mutex_);
  list_->erase(entry_);
}

void Residents::Seat::touch(bool in_use) noexcept {
  const std::scoped_lock lock(residents_.mutex_);
  std::list<BlockView>& list = in_use ? residents_.in_use_ : residents_.idle_;
  list.splice(list.end(), *std::exchange(list_, &list), entry_);
}

// Whoever holds a resident's lock never asks for device memory, so waiting for one cannot deadlock. A
// released block's seat goes just after the block, and its record may by then be another's: hence the
// version.
BlockView Residents::lock_oldest(int device) {
  for (;; std::this_thread::yield()) {
    const std::scoped_lock lock(mutex_);
    bool try_again = false;
    for (const BlockView& block : idle_) {
      Record& record = *block.record;
      if (block.nature.device_id != device) continue;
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
