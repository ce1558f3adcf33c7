#include "registry/address_index.hpp"

#include <mutex>

namespace twinmem::detail {

[[gnu::noinline]] BlockView AddressIndex::find_foreign(const void* ptr) const noexcept {
  Record* const record = any_foreign_.load(std::memory_order_acquire) ? foreign_overlap(ptr, 1) : nullptr;
  if (record == nullptr) return {};
  const BlockView block = record->view();
  return block.on_host(ptr) || block.on_device(ptr) ? block : BlockView{};
}

Record* AddressIndex::foreign_overlap(const void* first, std::size_t bytes) const {
  const CriticalSection reading;
  const std::shared_lock lock(mutex_);
  auto candidate = foreign_.lower_bound(address_of(first) + bytes);
  if (candidate == foreign_.begin()) return nullptr;
  --candidate;
  return candidate->second.end > address_of(first) ? candidate->second.record : nullptr;
}

void AddressIndex::insert_foreign(const void* first, std::size_t bytes, Record& record) {
  pages_.prepare(first, bytes);
  insert_in_piece(first, bytes, record);
  pages_.map(first, bytes, record);
}

void AddressIndex::insert_in_piece(const void* first, std::size_t bytes, Record& record) {
  const std::scoped_lock lock(mutex_);
  foreign_.emplace(address_of(first), Foreign{address_of(first) + bytes, &record});
  any_foreign_.store(true, std::memory_order_release);
}

void AddressIndex::shorten_foreign(const void* first, std::size_t bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  foreign_.find(address_of(first))->second.end = address_of(first) + bytes;
}

[[gnu::noinline]] void AddressIndex::erase_foreign(const void* first, const Record& record) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto range = foreign_.find(address_of(first));
  if (range != foreign_.end() && range->second.record == &record) foreign_.erase(range);
  any_foreign_.store(!foreign_.empty(), std::memory_order_release);
}

}  // namespace twinmem::detail
