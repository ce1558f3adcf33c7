#include "tracking/residents.hpp"

#include <thread>

namespace twinmem::detail {

Residents::Seat::Seat(Residents& residents, const BlockView& block) : residents_(residents) {
  const std::scoped_lock lock(residents_.mutex_);
  entry_ = residents_.entries_.insert(residents_.entries_.end(), {block, false});
}

Residents::Seat::~Seat() {
  const std::scoped_lock lock(residents_.mutex_);
  residents_.entries_.erase(entry_);
}

void Residents::Seat::touch(bool in_use) noexcept {
  const std::scoped_lock lock(residents_.mutex_);
  entry_->in_use = in_use;
  residents_.entries_.splice(residents_.entries_.end(), residents_.entries_, entry_);
}

// Whoever holds a resident's lock never asks for device memory, so waiting for one cannot deadlock. A
// released block's seat goes just after the block, and its record may by then be another's: hence the
// version.
BlockView Residents::lock_oldest(int device) {
  for (;; std::this_thread::yield()) {
    const std::scoped_lock lock(mutex_);
    bool try_again = false;
    for (const Entry& entry : entries_) {
      Record& record = *entry.block.record;
      if (entry.in_use || entry.block.nature.device_id != device) continue;
      if (record.lock.try_lock()) {
        if (record.version.load() == entry.block.version) return record.view();
        record.lock.unlock();
      }
      try_again = true;
    }
    if (!try_again) return {};
  }
}

}  // namespace twinmem::detail
