#include "cuda/handlers/allocation_table.hpp"

#include <algorithm>
#include <ranges>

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

/// Returns the entries that lie in the same mapping as `info`.
template <class Map>
auto in_mapping(Map& entries, const PointerInfo& info) {
  return std::ranges::subrange{entries.lower_bound(info.mapping_start),
                               entries.lower_bound(info.mapping_start + info.mapping_bytes)};
}

}  // namespace

void AllocationTable::add_live(Allocation allocation) {
  decltype(live_)::node_type replaced;  // `~ObservedAllocation` must run without the lock.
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

bool AllocationTable::has_lasting_allocation(const PointerInfo& mapping) const {
  constexpr std::uint64_t lifetime_of_a_temporary = 64;
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(in_mapping(live_, mapping), [&](const auto& entry) {
    return serial_ - entry.second.serial > lifetime_of_a_temporary;
  });
}

bool AllocationTable::is_dirty(const PointerInfo& mapping) const {
  const std::scoped_lock lock(mutex_);
  return is_dirty_locked(mapping);
}

bool AllocationTable::is_dirty_locked(const PointerInfo& mapping) const {
  const auto found = dirty_mappings_.find(mapping.mapping_start);
  return found != dirty_mappings_.end() && found->second == mapping.mapping_id;
}

void AllocationTable::make_dirty(const PointerInfo& mapping) {
  const std::scoped_lock lock(mutex_);
  dirty_mappings_[mapping.mapping_start] = mapping.mapping_id;
  for (auto& [address, cached] : in_mapping(cached_, mapping))
    cached.is_in_dirty_mapping = cached.info.mapping_id == mapping.mapping_id;
}

void AllocationTable::add_cached(Allocation allocation) {
  const std::scoped_lock lock(mutex_);
  allocation.serial = ++serial_;
  const Address address = allocation.address();
  const bool is_in_dirty_mapping = is_dirty_locked(allocation.info);
  cached_.insert_or_assign(address, Cached{std::move(allocation), false, is_in_dirty_mapping});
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
    if (cached.request == request && cached.context_id == context_id && cached.is_zero &&
        (newest == cached_.end() || cached.serial > newest->second.serial))
      newest = entry;
  }
  return newest == cached_.end() ? std::nullopt : std::optional(remove_cached(newest));
}

bool AllocationTable::has_cached(const Request& request) const {
  if (!has_cached()) return false;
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
    if (cached.is_zero || cached.is_being_zeroed) continue;
    old.push_back(cached);
    cached.is_being_zeroed = true;
  }
  return old;
}

void AllocationTable::end_zeroing(const std::vector<Allocation>& allocations, bool are_zero) {
  const std::scoped_lock lock(mutex_);
  for (const Allocation& allocation : allocations) {
    const auto found = cached_.find(allocation.address());
    if (found == cached_.end() || found->second.serial != allocation.serial) continue;
    found->second.is_being_zeroed = false;
    found->second.is_zero = are_zero;
  }
}

std::vector<Allocation> AllocationTable::evict(std::uint64_t context_id, Side side, std::size_t bytes,
                                               std::size_t count) {
  const auto rank = [](const Cached& cached) {
    return std::pair(!cached.is_in_dirty_mapping, cached.serial);
  };
  const std::scoped_lock lock(mutex_);
  std::vector<Allocation> removed;
  for (;;) {
    std::size_t cached_bytes = 0;
    std::size_t cached_count = 0;
    auto first = cached_.end();
    for (auto entry = cached_.begin(); entry != cached_.end(); ++entry) {
      const Cached& cached = entry->second;
      if (cached.context_id != context_id || cached.request.side != side || cached.is_being_zeroed) continue;
      cached_bytes += cached.info.bytes;
      ++cached_count;
      if (first == cached_.end() || rank(cached) < rank(first->second)) first = entry;
    }
    if (cached_count == 0 ||
        (cached_bytes <= bytes && cached_count <= count && !first->second.is_in_dirty_mapping))
      return removed;
    removed.push_back(remove_cached(first));
  }
}

std::vector<Allocation> AllocationTable::evict_all() {
  const std::scoped_lock lock(mutex_);
  std::vector<Allocation> removed;
  while (!cached_.empty()) removed.push_back(remove_cached(cached_.begin()));
  return removed;
}

std::size_t AllocationTable::device_bytes_held_by_cache(std::uint64_t context_id) const {
  const std::scoped_lock lock(mutex_);
  std::size_t bytes = 0;
  Address last_mapping = 0;
  for (const auto& [address, cached] : cached_) {
    if (cached.context_id != context_id || cached.request.side != Side::Device ||
        cached.is_in_dirty_mapping || !in_mapping(live_, cached.info).empty())
      continue;
    if (std::exchange(last_mapping, cached.info.mapping_start) != cached.info.mapping_start)
      bytes += cached.info.mapping_bytes;
  }
  return bytes;
}

void AllocationTable::remove_unless(bool (*exists)(const Allocation&)) {
  std::vector<Allocation> removed;  // `~ObservedAllocation` must run without the lock.
  const std::scoped_lock lock(mutex_);
  const auto is_gone = [&](const auto& entry) {
    if (exists(entry.second)) return false;
    removed.push_back(entry.second);
    return true;
  };
  std::erase_if(live_, is_gone);
  std::erase_if(cached_, is_gone);
  any_cached_ = !cached_.empty();
}

}  // namespace twinmem::interpose::cuda
