// Pointers inside blocks. A sync copies around an attached member, so the host's copy is never overwritten,
// and the mirror's is written from the table.
#include <fmt/core.h>

#include <algorithm>

#include "base/warnings.hpp"
#include "tracking/held.hpp"

namespace twinmem::detail {

std::string Mirrors::describe(const Member& member) const {
  return fmt::format("the member at byte {} of {}", member.offset, blocks_.describe(member.holder));
}

Member Mirrors::member_at(std::string_view operation, const void* address) const {
  const auto [holder, range] = resolve(operation, address, sizeof(void*));
  return {.holder = holder, .offset = range.begin, .target = {}, .hold = {}};
}

/// Finds and holds the block that a member would point into with that value, and gives it a mirror.
Member Mirrors::aimed(std::string_view operation, Member member, std::byte* value) {
  BlockView target = registry_.find(value);
  const auto refuse = [&](std::string_view reason) {
    throw InvalidPointer(fmt::format("twinmem: {}: {} holds {}, {}", operation, describe(member),
                                     static_cast<const void*>(value), reason));
  };
  if (!target) refuse("where no live block is; point it into one of twinmem's, or leave it detached");
  if (target.placement.kind == AllocKind::HostOnly)
    refuse(fmt::format("which is in {}, a HostOnly block", blocks_.describe(target)));
  if (!target.one_address() && discrete_) {
    if (member.holder.one_address() && target.on_host(value))
      refuse("but its own block has one address for both sides, and so cannot hold a mirror's too");
    if (!member.holder.one_address() && target.placement.device_id != member.holder.placement.device_id)
      refuse(fmt::format("which is in {}, on another device", blocks_.describe(target)));
  }

  const Recording::Pause pause;
  member.hold = hold_with_mirror(target);
  member.target = target;
  member.dangles = false;
  member.on_host = value;
  member.on_device = target.device + target.offset_of(value);
  return member;
}

void Mirrors::write_members(Held& held, std::span<const Attachments::Value> values, const StreamRef& stream) {
  if (values.empty() || held.block.device == nullptr || held.block.one_address()) return;
  std::vector<Copy> copies;
  copies.reserve(values.size());
  for (const auto& [offset, pointer] : values) {
    copies.push_back({held.block.device + offset, static_cast<const void*>(&pointer), sizeof(void*)});
    if (BlockGuard* const guard = held.guard()) guard->excuse({offset, offset + sizeof(void*)});
  }
  const Range bounds = {values.front().offset, values.back().offset + sizeof(void*)};
  before(held, Side::Device, bounds, stream);
  copier_.put(held.block.placement.device_id, copies, stream);
  after(held, Side::Device, bounds, 0, stream);
}

[[gnu::noinline]] void Mirrors::write_missing_members(Held& held, const Range& range,
                                                      const StreamRef& stream) {
  try {
    write_members(held, attachments_.take_missing({held.block, range}), stream);
  } catch (...) {
    attachments_.note_missing({held.block, range});
    held.lose_track_of_work();
    throw;
  }
}

/// An upload's part in them. A kernel may have overwritten any.
void Mirrors::rewrite_members(Held& held, const Range& range, const StreamRef& stream) {
  attachments_.note_missing({held.block, range});
  write_missing_members(held, range, stream);
}

/// Complete on return.
void Mirrors::write_member(const Member& member, std::byte* on_device) {
  if (member.holder.one_address()) return;
  wait_for_earlier_work(member.holder);
  Held held(member.holder);
  write_members(held, std::array{Attachments::Value{member.offset, on_device}}, {});
}

void Mirrors::attach(const void* address) {
  Recording::refuse("attach");
  const Member found = member_at("attach", address);
  const Member member = aimed("attach", found, found.value());
  blocks_.report_releases_to(*this);
  // The table comes first, or an eviction could bring the mirror's value back to the host.
  const bool again = attachments_.any_in({member.holder, member.range()});
  attachments_.put(member);
  try {
    write_member(member, member.on_device);
  } catch (...) {
    if (!again) attachments_.remove(member.address());
    throw;
  }
}

void Mirrors::detach(const void* address) {
  Recording::refuse("detach");
  const Member member = member_at("detach", address);
  if (attachments_.offsets_in({member.holder, member.range()}) != std::vector{member.offset})
    throw InvalidPointer(fmt::format("twinmem: detach: {} is not attached", describe(member)));
  write_member(member, member.value());
  attachments_.remove(member.address());
}

[[gnu::noinline]] void Mirrors::follow_outdated_members(std::string_view operation, const Target& part) {
  for (const Member& member : attachments_.outdated_in(part)) {
    std::byte* const value = member.value();
    // Another block may be at that address by now, but nothing says that the program means it.
    if (value == member.on_host) {
      member.hold->require_in_place(fmt::format("{}: {} is still attached", operation, describe(member)));
      if (member.dangles) {
        throw InvalidPointer(fmt::format("twinmem: {}: {} is still attached to a released object in {}",
                                         operation, describe(member), blocks_.describe(member.target)));
      }
    }
    attachments_.put(aimed(operation, member, value));
  }
}

void Mirrors::refuse_cutting_targets(const BlockView& block, std::size_t bytes) const {
  for (const Member& member : attachments_.members_pointing_into({block, {0, block.bytes}})) {
    const bool goes_too = member.holder.record == block.record && member.range().end > bytes;
    if (goes_too || block.offset_of(member.value()) < bytes) continue;
    throw InvalidPointer(
        fmt::format("twinmem: resize of {} to {}: {} would point beyond its end; detach that first",
                    blocks_.describe(block), readable(bytes), describe(member)));
  }
}

/// The members in `from` go with it, and those that point into it follow it.
void Mirrors::move_members(const BlockView& from, const BlockView& to) {
  const auto moved = [&](std::byte* value) {
    return from.on_host(value) || from.on_device(value)
               ? (from.on_host(value) ? to.host : to.record->device.load()) + from.offset_of(value)
               : value;
  };
  std::vector<Member> members;
  for (Member member : attachments_.members_in({from, {0, from.bytes}})) {
    if (member.range().end > to.bytes) continue;
    member.holder = to;
    std::byte* const value = member.value();
    members.push_back(moved(value) == value ? member : aimed("resize", member, moved(value)));
  }
  for (const Member& member : attachments_.members_pointing_into({from, {0, from.bytes}})) {
    if (member.holder.record != from.record)
      members.push_back(aimed("resize", member, moved(member.value())));
  }

  std::vector<const Member*> redirected;
  for (const Member& member : members) {
    if (member.target.record == to.record) redirected.push_back(&member);
  }
  try {
    for (const Member* member : redirected) write_member(*member, member->on_device);
  } catch (...) {
    for (const Member* member : redirected) attachments_.note_missing({member->holder, member->range()});
    throw;
  }
  for (const Member& member : members) attachments_.put(member);
  for (const Member* member : redirected) member->set_value(member->on_host);
  attachments_.remove_all_in({from, {0, from.bytes}});
}

void Mirrors::before_release(const BlockView& block) noexcept {
  presences_.end(block);
  release_members({block, {0, block.bytes}});
}

void Mirrors::before_release(const BlockView& block, const Range& range) noexcept {
  if (const Held held(*block.record); held.block && held.tracker() != nullptr) {
    held.tracker()->untracked_objects.erase(range.end);
    if (held.tracker()->released) held.tracker()->released->add(range);
  }
  release_members({block, range});
}

void Mirrors::release_members(const Target& part) noexcept {
  const auto& [block, range] = part;
  if (!attachments_.any()) return;
  attachments_.remove_all_in({block, range});
  or_warn("release", [&] {
    const std::vector<Member> members = attachments_.members_pointing_into({block, range});
    if (members.empty()) return;
    for (const Member& member : members) attachments_.note_dangling(member.address());
    warn(fmt::format("release of {}: {} is attached to it and now dangles; detach that first",
                     blocks_.describe(block), describe(members.front())));
  });
}

}  // namespace twinmem::detail
