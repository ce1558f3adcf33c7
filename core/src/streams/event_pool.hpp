#pragma once

#include <array>
#include <memory>
#include <vector>

#include "backend/backend.hpp"
#include "base/locks.hpp"

namespace twinmem::detail {

struct PooledEvent {
  NativeEvent native;
  int device;
};

/// Keeps each device's unused events, since creating one is slow. The class is thread-safe.
class EventPool {
 public:
  explicit EventPool(Backend& backend) : backend_(backend) {}
  EventPool(const EventPool&) = delete;
  EventPool& operator=(const EventPool&) = delete;
  ~EventPool();

  /// Returns an event that goes back to the pool with its last reference.
  std::shared_ptr<const PooledEvent> take(int device);

 private:
  class InUse;
  struct PerDevice {
    std::vector<NativeEvent> unused;
    std::size_t created = 0;
  };

  Backend& backend_;
  Mutex<LockRank::StreamList> mutex_;
  std::array<PerDevice, max_devices> devices_;
};

}  // namespace twinmem::detail
