#include "tracking/attachments.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/permit.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {

// The host's copy is never overwritten by a sync, so it is right even where check mode takes it for stale.
std::byte* Member::value() const noexcept {
  const Permit permit;
  std::byte* value = nullptr;
  std::memcpy(static_cast<void*>(&value), address(), sizeof(void*));
  return value;
}

void Member::set_value(std::byte* value) const noexcept {
  const Permit permit;
  std::memcpy(address(), static_cast<const void*>(&value), sizeof(void*));
}

std::ranges::subrange<Attachments::Entries::const_iterator> Attachments::entries_in(
    const Target& part) const noexcept {
  const auto& [block, range] = part;
  if (block.host == nullptr) return {entries_.end(), entries_.end()};
  const std::size_t first = range.begin - std::min(range.begin, sizeof(void*) - 1);
  return {entries_.lower_bound(block.host + first), entries_.lower_bound(block.host + range.end)};
}

Attachments::Entries::node_type Attachments::extract(Entries::const_iterator entry) noexcept {
  by_target_.erase(by_target_.find({entry->second.member.target.record, entry->first}));
  Entries::node_type node = entries_.extract(entry);
  any_ = !entries_.empty();
  return node;
}

void Attachments::put(Member member) {
  const std::byte* const address = member.address();
  const Record* const target = member.target.record;
  Entries fresh;
  fresh.emplace(address, Entry{std::move(member)});
  Entries::node_type replaced;  // outlives the lock
  const std::scoped_lock lock(mutex_);
  by_target_.emplace(target, address);
  if (const auto old = entries_.find(address); old != entries_.end()) replaced = extract(old);
  entries_.merge(fresh);
  any_ = true;
}

bool Attachments::remove(const std::byte* address) noexcept {
  Entries::node_type removed;  // outlives the lock
  const std::scoped_lock lock(mutex_);
  if (const auto entry = entries_.find(address); entry != entries_.end()) removed = extract(entry);
  return !removed.empty();
}

void Attachments::remove_all_in(const Target& part) noexcept {
  Entries removed;  // outlives the lock
  const std::scoped_lock lock(mutex_);
  const auto entries = entries_in(part);
  for (auto entry = entries.begin(); entry != entries.end();) removed.insert(extract(entry++));
}

void Attachments::note_dangling(const std::byte* address) noexcept {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = entries_.find(address); entry != entries_.end()) entry->second.member.dangles = true;
}

std::vector<Member> Attachments::members_in(const Target& part) const {
  std::vector<Member> members;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, entry] : entries_in(part)) members.push_back(entry.member);
  return members;
}

std::vector<Member> Attachments::members_pointing_into(const Target& part) const {
  const auto& [target, range] = part;
  std::vector<Member> members;
  const std::scoped_lock lock(mutex_);
  for (auto link = by_target_.lower_bound({target.record, nullptr});
       link != by_target_.end() && link->first == target.record; ++link) {
    const Member& member = entries_.at(link->second).member;
    if (member.target.version != target.version || member.dangles) continue;
    const std::byte* const value = member.value();
    if (!target.on_host(value) && !target.on_device(value)) continue;
    if (const std::size_t offset = target.offset_of(value); range.begin <= offset && offset < range.end)
      members.push_back(member);
  }
  return members;
}

std::vector<Member> Attachments::outdated_in(const Target& part) const {
  std::vector<Member> members;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, entry] : entries_in(part)) {
    if (entry.member.value() != entry.member.on_host || entry.member.dangles || !is_live(entry.member.target))
      members.push_back(entry.member);
  }
  return members;
}

std::vector<std::size_t> Attachments::offsets_in(const Target& part, std::size_t most) const {
  std::vector<std::size_t> offsets;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, entry] : entries_in(part)) {
    if (offsets.size() == most) break;
    offsets.push_back(entry.member.offset);
  }
  return offsets;
}

std::vector<Range> Attachments::around_members(const BlockView& holder, std::span<const Range> ranges) const {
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

void Attachments::note_missing(const Target& part) noexcept {
  if (!any()) return;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, entry] : entries_in(part)) entry.missing = true;
}

std::vector<Attachments::Value> Attachments::take_missing(const Target& part) {
  std::vector<Value> values;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, entry] : entries_in(part)) {
    if (entry.missing) values.push_back({entry.member.offset, entry.member.on_device});
  }
  for (const auto& [address, entry] : entries_in(part)) entry.missing = false;
  return values;
}

}  // namespace twinmem::detail
