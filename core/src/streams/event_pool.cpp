#include "streams/event_pool.hpp"

#include <bit>
#include <mutex>

namespace twinmem::detail {

class EventPool::InUse : public PooledEvent {
 public:
  InUse(EventPool& pool, int on_device)
      : PooledEvent{nullptr, on_device},
        pool_(pool),
        events_(pool.devices_.at(static_cast<std::size_t>(on_device))) {
    const std::scoped_lock lock(pool.mutex_);
    if (events_.unused.empty()) {
      events_.unused.reserve(std::bit_ceil(events_.created + 1));  // The destructor then cannot throw.
      native = pool.backend_.events().create(device);
      ++events_.created;
    } else {
      native = events_.unused.back();
      events_.unused.pop_back();
    }
  }
  InUse(const InUse&) = delete;
  InUse& operator=(const InUse&) = delete;
  ~InUse() {
    const std::scoped_lock lock(pool_.mutex_);
    events_.unused.push_back(native);
  }

 private:
  EventPool& pool_;
  PerDevice& events_;
};

EventPool::~EventPool() {
  for (const PerDevice& device : devices_) {
    for (NativeEvent event : device.unused) backend_.events().destroy(event);
  }
}

std::shared_ptr<const PooledEvent> EventPool::take(int device) {
  return std::make_shared<const InUse>(*this, device);
}

}  // namespace twinmem::detail
