#include "registry/address_index.hpp"

#include <mutex>

namespace twinmem::detail {

BlockView AddressIndex::find_slowly(const void* ptr) const noexcept {
  if (const BlockView block = holding(pages_.coarse(address_of(ptr)), ptr)) return block;
  // A page with an adopted array on it always has a hint, even if that names a neighbour.
  if (!any_foreign_.load(std::memory_order_acquire) || pages_.fine(address_of(ptr)) == nullptr) return {};
  return holding(foreign_overlap(ptr, 1), ptr);
}

Record* AddressIndex::foreign_overlap(const void* first, std::size_t bytes) const {
  const std::shared_lock lock(mutex_);
  auto candidate = foreign_.lower_bound(address_of(first) + bytes);
  if (candidate == foreign_.begin()) return nullptr;
  --candidate;
  return candidate->second.end > address_of(first) ? candidate->second.record : nullptr;
}

void AddressIndex::insert_foreign(const void* first, std::size_t bytes, Record& record) {
  pages_.prepare(first, bytes);
  const std::scoped_lock lock(mutex_);
  foreign_.emplace(address_of(first), Foreign{address_of(first) + bytes, &record});
  any_foreign_.store(true, std::memory_order_release);
  pages_.map(first, bytes, record.self);
}

void AddressIndex::erase_foreign(const void* first, const Record& record) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto range = foreign_.find(address_of(first));
  if (range != foreign_.end() && range->second.record == &record) foreign_.erase(range);
  any_foreign_.store(!foreign_.empty(), std::memory_order_release);
}

}  // namespace twinmem::detail
