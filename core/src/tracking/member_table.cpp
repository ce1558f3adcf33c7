#include "tracking/member_table.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/protection_bypass.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {
namespace {

/// A scan reads members that other threads may be assigning to. Such a member has nothing to do with the
/// block that is being released or resized, so its old value and its new one serve equally well.
__attribute__((no_sanitize("thread"))) std::byte* pointer_at(const std::byte* address) noexcept {
  std::byte* value = nullptr;
  __builtin_memcpy(static_cast<void*>(&value), address, sizeof(void*));
  return value;
}

}  // namespace

// No sync overwrites the host's value, so it is current even in a page that check mode protects as stale.
std::byte* Member::value() const noexcept {
  const ProtectionBypass bypass;
  return pointer_at(address());
}

void Member::set_value(std::byte* value) const noexcept {
  const ProtectionBypass bypass;
  std::memcpy(address(), static_cast<const void*>(&value), sizeof(void*));
}

std::ranges::subrange<MemberTable::Entries::const_iterator> MemberTable::entries_in(
    const BlockRange& part) const noexcept {
  const auto& [block, range] = part;
  if (block.host == nullptr) return {entries_.end(), entries_.end()};
  const std::size_t first = range.begin - std::min(range.begin, sizeof(void*) - 1);
  return {entries_.lower_bound(block.host + first), entries_.lower_bound(block.host + range.end)};
}

std::optional<MemberTable::TargetKey> MemberTable::target_key_of(const Member& member) noexcept {
  if (!member.target || member.dangles) return std::nullopt;
  return TargetKey(member.target.record, member.target.offset_of(member.on_host), member.address());
}

MemberTable::Entries::node_type MemberTable::extract(Entries::const_iterator entry) noexcept {
  const Entry& leaving = entry->second;
  if (const std::optional<TargetKey> key = target_key_of(leaving.member)) by_target_.erase(*key);
  entries_.find(addresses_.back())->second.position = leaving.position;
  addresses_[leaving.position] = addresses_.back();
  addresses_.pop_back();
  if (addresses_.empty()) addresses_ = std::vector<const std::byte*>();
  managed_members_ -= pages_migrate(leaving.member.holder.placement.kind) ? 1 : 0;
  Entries::node_type node = entries_.extract(entry);
  any_ = !entries_.empty();
  return node;
}

void MemberTable::store(Member member, IfAbsent if_absent) {
  const std::byte* const address = member.address();
  std::set<TargetKey> key;
  if (const std::optional<TargetKey> made = target_key_of(member)) key.insert(*made);
  // This map ends up with the replaced member, whose residency pin is destroyed after the lock is released.
  Entries fresh;
  Entry& entry = fresh.emplace(address, Entry{std::move(member)}).first->second;

  const std::scoped_lock lock(mutex_);
  const auto old = entries_.find(address);
  if (old != entries_.end()) {
    const BlockView& holder = old->second.member.holder;
    const bool same =
        holder.record == entry.member.holder.record && holder.version == entry.member.holder.version;
    if (if_absent == IfAbsent::Ignore && !same) return;
    if (const std::optional<TargetKey> outdated = target_key_of(old->second.member))
      by_target_.erase(*outdated);
    std::swap(old->second.member, entry.member);
    old->second.stale = true;
  } else {
    if (if_absent == IfAbsent::Ignore) return;
    entry.position = addresses_.size();
    addresses_.push_back(address);
    managed_members_ += pages_migrate(entry.member.holder.placement.kind) ? 1 : 0;
    entries_.merge(fresh);
    any_ = true;
  }
  by_target_.merge(key);
}

void MemberTable::remove(const std::byte* address) noexcept {
  Entries::node_type removed;  // Its residency pin is destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  if (const auto entry = entries_.find(address); entry != entries_.end()) removed = extract(entry);
}

void MemberTable::remove_all_in(const BlockRange& part) noexcept {
  if (!any()) return;
  Entries removed;  // Their residency pins are destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  const auto entries = entries_in(part);
  for (auto entry = entries.begin(); entry != entries.end();) removed.insert(extract(entry++));
}

std::vector<Member> MemberTable::members_in(const BlockRange& part) const {
  std::vector<Member> members;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, entry] : entries_in(part)) members.push_back(entry.member);
  return members;
}

std::vector<MemberTable::Referrer> MemberTable::referrers_of(const BlockRange& part, Scan scan) const {
  const BlockView& target = part.block;
  const Range& range = part.range;
  const auto inside = [&](const std::byte* value) {
    return (target.on_host(value) || target.on_device(value)) &&
           target.offset_of(value) - range.begin < range.size();
  };
  std::vector<Referrer> referrers;
  const std::scoped_lock lock(mutex_);
  const ProtectionBypass bypass;
  const TargetKey end = {target.record, range.end, nullptr};
  for (auto key = by_target_.lower_bound({target.record, range.begin, nullptr});
       key != by_target_.end() && *key < end; ++key) {
    const Member& member = entries_.at(std::get<const std::byte*>(*key)).member;
    std::byte* const value = pointer_at(member.address());
    if (member.target.version == target.version) referrers.push_back({member, value, inside(value)});
  }

  constexpr std::size_t few = 256;
  if (scan == Scan::IfCheap && (addresses_.size() > few || managed_members_ != 0)) return referrers;
  for (const std::byte* const address : addresses_) {
    std::byte* const value = pointer_at(address);
    if (!inside(value)) continue;
    const Member& member = entries_.at(address).member;
    const bool listed = member.target.record == target.record && member.target.version == target.version &&
                        !member.dangles && inside(member.on_host);
    if (!listed && !member.dangles_with(value)) referrers.push_back({member, value, true});
  }
  return referrers;
}

std::vector<Member> MemberTable::reassigned_or_dangling_in(const BlockRange& part) const {
  std::vector<Member> members;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, entry] : entries_in(part)) {
    const Member& member = entry.member;
    const std::byte* const value = member.value();
    if (!member.target || value != member.on_host || member.dangles_with(value)) members.push_back(member);
  }
  return members;
}

std::vector<std::size_t> MemberTable::offsets_in(const BlockRange& part, std::size_t most) const {
  std::vector<std::size_t> offsets;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, entry] : entries_in(part)) {
    if (offsets.size() == most) break;
    offsets.push_back(entry.member.offset);
  }
  return offsets;
}

std::vector<Range> MemberTable::without_members(const BlockView& holder,
                                                std::span<const Range> ranges) const {
  std::vector<Range> rest;
  const std::scoped_lock lock(mutex_);
  for (Range range : ranges) {
    for (const auto& [address, entry] : entries_in({holder, range})) {
      if (range.begin < entry.member.offset) rest.push_back({range.begin, entry.member.offset});
      range.begin = entry.member.range().end;
    }
    if (range.begin < range.end) rest.push_back(range);
  }
  return rest;
}

void MemberTable::mark_stale(const BlockRange& part) noexcept {
  if (!any()) return;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, entry] : entries_in(part)) entry.stale = true;
}

std::vector<MemberTable::Value> MemberTable::take_stale(const BlockRange& part) {
  std::vector<Value> values;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, entry] : entries_in(part)) {
    if (entry.stale) values.push_back({entry.member.offset, entry.member.on_device});
  }
  for (const auto& [address, entry] : entries_in(part)) entry.stale = false;
  return values;
}

}  // namespace twinmem::detail
