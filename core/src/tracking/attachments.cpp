#include "tracking/attachments.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/permit.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {
namespace {

/// A search reads members that other threads may be assigning to. Such a member is no concern of the block
/// that is being released or resized, so either of its values will do.
__attribute__((no_sanitize("thread"))) std::byte* pointer_at(const std::byte* address) noexcept {
  std::byte* value = nullptr;
  __builtin_memcpy(static_cast<void*>(&value), address, sizeof(void*));
  return value;
}

}  // namespace

// The host's copy is never overwritten by a sync, so it is right even where check mode takes it for stale.
std::byte* Member::value() const noexcept {
  const Permit permit;
  return pointer_at(address());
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

std::optional<Attachments::Link> Attachments::link_of(const Member& member) noexcept {
  if (!member.target || member.dangles) return std::nullopt;
  return Link(member.target.record, member.target.offset_of(member.on_host), member.address());
}

Attachments::Entries::node_type Attachments::extract(Entries::const_iterator entry) noexcept {
  const Entry& leaving = entry->second;
  if (const std::optional<Link> link = link_of(leaving.member)) by_target_.erase(*link);
  entries_.find(addresses_.back())->second.position = leaving.position;
  addresses_[leaving.position] = addresses_.back();
  addresses_.pop_back();
  if (addresses_.empty()) addresses_ = std::vector<const std::byte*>();
  migrating_ -= pages_migrate(leaving.member.holder.placement.kind) ? 1 : 0;
  Entries::node_type node = entries_.extract(entry);
  any_ = !entries_.empty();
  return node;
}

void Attachments::enter(Member member, bool only_if_there) {
  const std::byte* const address = member.address();
  std::set<Link> link;
  if (const std::optional<Link> made = link_of(member)) link.insert(*made);
  Entries fresh;  // it ends with the member that was replaced, and outlives the lock
  Entry& entry = fresh.emplace(address, Entry{std::move(member)}).first->second;

  const std::scoped_lock lock(mutex_);
  const auto old = entries_.find(address);
  if (old != entries_.end()) {
    const BlockView& holder = old->second.member.holder;
    const bool same =
        holder.record == entry.member.holder.record && holder.version == entry.member.holder.version;
    if (only_if_there && !same) return;
    if (const std::optional<Link> outdated = link_of(old->second.member)) by_target_.erase(*outdated);
    std::swap(old->second.member, entry.member);
    old->second.missing = true;
  } else {
    if (only_if_there) return;
    entry.position = addresses_.size();
    addresses_.push_back(address);
    migrating_ += pages_migrate(entry.member.holder.placement.kind) ? 1 : 0;
    entries_.merge(fresh);
    any_ = true;
  }
  by_target_.merge(link);
}

void Attachments::put(Member member) { enter(std::move(member), false); }

void Attachments::update(Member member) { enter(std::move(member), true); }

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

std::vector<Member> Attachments::members_in(const Target& part) const {
  std::vector<Member> members;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, entry] : entries_in(part)) members.push_back(entry.member);
  return members;
}

std::vector<Attachments::Dependent> Attachments::dependents_of(const Target& part, Search search) const {
  const BlockView& target = part.block;
  const Range& range = part.range;
  const auto inside = [&](const std::byte* value) {
    return (target.on_host(value) || target.on_device(value)) &&
           target.offset_of(value) - range.begin < range.size();
  };
  std::vector<Dependent> dependents;
  const std::scoped_lock lock(mutex_);
  const Permit permit;
  const Link end = {target.record, range.end, nullptr};
  for (auto link = by_target_.lower_bound({target.record, range.begin, nullptr});
       link != by_target_.end() && *link < end; ++link) {
    const Member& member = entries_.at(std::get<const std::byte*>(*link)).member;
    std::byte* const value = pointer_at(member.address());
    if (member.target.version == target.version) dependents.push_back({member, value, inside(value)});
  }

  constexpr std::size_t few = 256;
  if (search == Search::AllIfFew && (addresses_.size() > few || migrating_ != 0)) return dependents;
  for (const std::byte* const address : addresses_) {
    std::byte* const value = pointer_at(address);
    if (!inside(value)) continue;
    const Member& member = entries_.at(address).member;
    const bool listed = member.target.record == target.record && member.target.version == target.version &&
                        !member.dangles && inside(member.on_host);
    if (!listed && !member.dangles_with(value)) dependents.push_back({member, value, true});
  }
  return dependents;
}

std::vector<Member> Attachments::outdated_in(const Target& part) const {
  std::vector<Member> members;
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, entry] : entries_in(part)) {
    const Member& member = entry.member;
    const std::byte* const value = member.value();
    if (!member.target || value != member.on_host || member.dangles_with(value)) members.push_back(member);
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
