#include "cuda/handlers/allocation_table.hpp"

#include <algorithm>

namespace twinmem::interpose::cuda {
namespace {

/// Returns the entry that holds the address, or the map's end.
template <class Map>
auto find_holder(Map& entries, Address address) {
  const auto after = entries.upper_bound(address);
  if (after == entries.begin()) return entries.end();
  const auto before = std::prev(after);
  return address - before->first < before->second.info.bytes ? before : entries.end();
}

/// Returns true if `wanted` accepts an entry in the same mapping as `info`.
template <class Map, class Wanted>
bool any_in_mapping(const Map& entries, const PointerInfo& info, const Wanted& wanted) {
  return std::any_of(entries.lower_bound(info.mapping_start),
                     entries.lower_bound(info.mapping_start + info.mapping_bytes),
                     [&](const auto& entry) { return wanted(entry.second); });
}

template <class Map>
bool any_in_mapping(const Map& entries, const PointerInfo& info) {
  return any_in_mapping(entries, info, [](const Allocation&) { return true; });
}

}  // namespace

void AllocationTable::add_live(Allocation allocation) {
  decltype(live_)::node_type replaced;  // Its end is recorded after the lock has been released.
  const std::scoped_lock lock(mutex_);
  allocation.serial = ++serial_;
  replaced = live_.extract(allocation.address());
  live_.emplace(allocation.address(), std::move(allocation));
}

std::optional<Allocation> AllocationTable::remove_live(Side side, Address address) {
  const std::scoped_lock lock(mutex_);
  const auto found = live_.find(address);
  if (found == live_.end() || found->second.request.side != side) return std::nullopt;
  return std::move(live_.extract(found).mapped());
}

void AllocationTable::change_live(Address address, const std::function<void(Allocation&)>& change) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = find_holder(live_, address); found != live_.end()) change(found->second);
}

bool AllocationTable::is_better_left_to_driver(const Allocation& allocation) const {
  constexpr std::uint64_t lifetime_of_a_temporary = 64;
  const std::scoped_lock lock(mutex_);
  return dirty_mappings_.contains(allocation.info.mapping_start) ||
         any_in_mapping(live_, allocation.info, [&](const Allocation& other) {
           return serial_ - other.serial > lifetime_of_a_temporary;
         });
}

void AllocationTable::mark_mapping_dirty(const Allocation& allocation) {
  const std::scoped_lock lock(mutex_);
  dirty_mappings_.insert(allocation.info.mapping_start);
  forget_mapping_if_unused(allocation.info);
}

std::vector<Allocation> AllocationTable::remove_from_unused_dirty_mapping(const Allocation& freed) {
  const std::scoped_lock lock(mutex_);
  std::vector<Allocation> removed;
  if (!dirty_mappings_.contains(freed.info.mapping_start) || any_in_mapping(live_, freed.info))
    return removed;
  for (auto entry = cached_.begin(); entry != cached_.end();) {
    const Cached& cached = (entry++)->second;
    if (cached.info.mapping_start == freed.info.mapping_start && cached.contents != Contents::BeingZeroed)
      removed.push_back(remove_cached(std::prev(entry)));
  }
  forget_mapping_if_unused(freed.info);
  return removed;
}

void AllocationTable::forget_mapping_if_unused(const PointerInfo& info) {
  if (!any_in_mapping(live_, info) && !any_in_mapping(cached_, info))
    dirty_mappings_.erase(info.mapping_start);
}

void AllocationTable::add_cached(Allocation allocation, bool is_zero) {
  const std::scoped_lock lock(mutex_);
  allocation.serial = ++serial_;
  const Address address = allocation.address();
  cached_.insert_or_assign(address, Cached{std::move(allocation), is_zero ? Contents::Zero : Contents::Old});
  any_cached_ = true;
}

Allocation AllocationTable::remove_cached(CachedMap::iterator cached) {
  Allocation allocation = std::move(cached->second);
  cached_.erase(cached);
  any_cached_ = !cached_.empty();
  return allocation;
}

std::optional<Allocation> AllocationTable::remove_zeroed(const Request& request, std::uint64_t context_id) {
  const std::scoped_lock lock(mutex_);
  auto newest = cached_.end();
  for (auto entry = cached_.begin(); entry != cached_.end(); ++entry) {
    const Cached& cached = entry->second;
    if (cached.request == request && cached.context_id == context_id && cached.contents == Contents::Zero &&
        (newest == cached_.end() || cached.serial > newest->second.serial))
      newest = entry;
  }
  return newest == cached_.end() ? std::nullopt : std::optional(remove_cached(newest));
}

bool AllocationTable::has_cached(const Request& request) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(cached_, [&](const auto& entry) { return entry.second.request == request; });
}

std::optional<std::uint64_t> AllocationTable::cached_buffer_at(Address address) const {
  if (!has_cached()) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  const auto found = find_holder(cached_, address);
  return found == cached_.end() ? std::nullopt : std::optional(found->second.info.buffer_id);
}

std::vector<Allocation> AllocationTable::begin_zeroing() {
  const std::scoped_lock lock(mutex_);
  std::vector<Allocation> old;
  for (auto& [address, cached] : cached_) {
    if (cached.contents != Contents::Old) continue;
    old.push_back(cached);
    cached.contents = Contents::BeingZeroed;
  }
  return old;
}

void AllocationTable::end_zeroing(const std::vector<Allocation>& allocations, bool are_zero) {
  const std::scoped_lock lock(mutex_);
  for (const Allocation& allocation : allocations) {
    const auto found = cached_.find(allocation.address());
    if (found != cached_.end() && found->second.serial == allocation.serial)
      found->second.contents = are_zero ? Contents::Zero : Contents::Old;
  }
}

std::vector<Allocation> AllocationTable::remove_cached_beyond(Side side, std::size_t bytes,
                                                              std::size_t count) {
  const std::scoped_lock lock(mutex_);
  std::vector<Allocation> removed;
  for (;;) {
    std::size_t cached_bytes = 0;
    std::size_t cached_count = 0;
    auto oldest = cached_.end();
    for (auto entry = cached_.begin(); entry != cached_.end(); ++entry) {
      const Cached& cached = entry->second;
      if (cached.request.side != side || cached.contents == Contents::BeingZeroed) continue;
      cached_bytes += cached.info.bytes;
      ++cached_count;
      if (oldest == cached_.end() || cached.serial < oldest->second.serial) oldest = entry;
    }
    if (cached_bytes <= bytes && cached_count <= count) return removed;
    if (oldest->second.contents == Contents::Old) dirty_mappings_.insert(oldest->second.info.mapping_start);
    forget_mapping_if_unused(removed.emplace_back(remove_cached(oldest)).info);
  }
}

std::size_t AllocationTable::device_bytes_held_by_cache() const {
  const std::scoped_lock lock(mutex_);
  std::size_t bytes = 0;
  Address last_mapping = 0;
  for (const auto& [address, cached] : cached_) {
    if (cached.request.side != Side::Device || any_in_mapping(live_, cached.info)) continue;
    if (std::exchange(last_mapping, cached.info.mapping_start) != cached.info.mapping_start)
      bytes += cached.info.mapping_bytes;
  }
  return bytes;
}

void AllocationTable::remove_unless(bool (*exists)(const Allocation&)) {
  std::vector<Allocation> removed;  // Their ends are recorded after the lock has been released.
  const std::scoped_lock lock(mutex_);
  const auto is_gone = [&](const auto& entry) {
    if (exists(entry.second)) return false;
    dirty_mappings_.erase(removed.emplace_back(entry.second).info.mapping_start);
    return true;
  };
  std::erase_if(live_, is_gone);
  std::erase_if(cached_, is_gone);
  any_cached_ = !cached_.empty();
}

}  // namespace twinmem::interpose::cuda
