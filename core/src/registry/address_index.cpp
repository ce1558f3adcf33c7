#include "registry/address_index.hpp"

#include <mutex>

namespace twinmem::detail {

[[gnu::noinline]] BlockView AddressIndex::find_unpooled(const void* ptr) const noexcept {
  Record* const record = any_unpooled_.load(std::memory_order_acquire) ? unpooled_overlap(ptr, 1) : nullptr;
  if (record == nullptr) return {};
  const BlockView block = record->view();
  return block.on_host(ptr) || block.on_device(ptr) ? block : BlockView{};
}

Record* AddressIndex::unpooled_overlap(const void* first, std::size_t bytes) const {
  const CriticalSection reading;
  const std::shared_lock lock(mutex_);
  auto candidate = unpooled_.lower_bound(address_of(first) + bytes);
  if (candidate == unpooled_.begin()) return nullptr;
  --candidate;
  return candidate->second.end > address_of(first) ? candidate->second.record : nullptr;
}

void AddressIndex::insert_unpooled(const void* first, std::size_t bytes, Record& record) {
  pages_.prepare(first, bytes);
  {
    const std::scoped_lock lock(mutex_);
    unpooled_.emplace(address_of(first), Unpooled{address_of(first) + bytes, &record});
    any_unpooled_.store(true, std::memory_order_release);
  }
  pages_.map(first, bytes, record);
}

void AddressIndex::shorten_unpooled(const void* first, std::size_t bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  unpooled_.find(address_of(first))->second.end = address_of(first) + bytes;
}

[[gnu::noinline]] void AddressIndex::erase_unpooled(const void* first, const Record& record) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto range = unpooled_.find(address_of(first));
  if (range != unpooled_.end() && range->second.record == &record) unpooled_.erase(range);
  any_unpooled_.store(!unpooled_.empty(), std::memory_order_release);
}

}  // namespace twinmem::detail
