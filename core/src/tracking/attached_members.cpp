#include "tracking/attached_members.hpp"

#include <fmt/core.h>

#include <array>
#include <map>

#include "base/warnings.hpp"

namespace twinmem::detail {

std::string AttachedMembers::describe(const Member& member) const {
  return fmt::format("the member at byte {} of {}", member.offset, blocks_.queries().describe(member.holder));
}

Member AttachedMembers::member_at(std::string_view operation, const void* address) const {
  const auto [holder, range] = lookup_.mirrored_range(operation, address, sizeof(void*));
  return {.holder = holder, .offset = range.begin};
}

Member AttachedMembers::with_target(std::string_view operation, Member member, std::byte* value) {
  BlockView target = registry_.find(value);
  const auto refuse = [&](std::string_view reason) {
    throw InvalidPointer(fmt::format("twinmem: {}: {} holds {}, {}", operation, describe(member),
                                     static_cast<const void*>(value), reason));
  };
  if (!target) refuse("where no live block is; point it into one of twinmem's, or leave it detached");
  if (target.placement.kind == AllocKind::HostOnly)
    refuse(fmt::format("which is in {}, a HostOnly block", blocks_.queries().describe(target)));
  if (!target.one_address() && streams_.backend().traits().discrete) {
    if (member.holder.one_address() && target.on_host(value))
      refuse("but its own block has one address for both sides, and so cannot hold a mirror's too");
    if (!member.holder.one_address() && target.placement.device_id != member.holder.placement.device_id)
      refuse(fmt::format("which is in {}, on another device", blocks_.queries().describe(target)));
  }

  const Recording::Pause pause;
  member.target_pin = residency_.pin_with_mirror(target);
  member.target = target;
  member.dangles = false;
  member.on_host = value;
  member.on_device = target.device + target.offset_of(value);
  return member;
}

void AttachedMembers::write_to_mirror(const Member& member, std::byte* value) {
  if (member.holder.one_address()) return;
  mirror_copier_.wait_for_device_work(member.holder);
  const LockedBlock locked(member.holder);
  mirror_copier_.write_members(locked, std::array{MemberTable::Value{member.offset, value}}, {});
}

void AttachedMembers::write_to_mirrors(std::span<const Member> members) {
  std::map<const std::byte*, const Member*> in_order;
  for (const Member& member : members) in_order.emplace(member.address(), &member);
  for (auto next = in_order.begin(); next != in_order.end();) {
    const BlockView& holder = next->second->holder;
    std::vector<MemberTable::Value> values;
    for (; next != in_order.end() && next->second->holder.record == holder.record; ++next)
      values.push_back({next->second->offset, next->second->on_device});
    const LockedBlock locked(holder);
    mirror_copier_.write_members(locked, values, {});
  }
}

void AttachedMembers::refuse_if_synced_by_capture(const Member& member) const {
  const LockedBlock locked(member.holder);
  if (locked.state() == nullptr || !locked.state()->synced_by_captures.overlaps(member.range())) return;
  throw Error(
      fmt::format("twinmem: attach: {} is copied by a sync that was captured in a CUDA graph, whose launches "
                  "would overwrite it; use twinmem::Graph",
                  describe(member)));
}

void AttachedMembers::attach(const void* address) {
  Recording::refuse("attach");
  const Member found = member_at("attach", address);
  refuse_if_synced_by_capture(found);
  const Member member = with_target("attach", found, found.value());
  blocks_.releaser().add_listener(*this);
  // The member enters the table first, or an eviction could copy the mirror's value back to the host.
  const bool was_attached = table_.any_in({member.holder, member.range()});
  table_.insert_or_assign(member);
  try {
    write_to_mirror(member, member.on_device);
  } catch (...) {
    if (!was_attached) table_.remove(member.address());
    throw;
  }
}

void AttachedMembers::detach(const void* address) {
  Recording::refuse("detach");
  const Member member = member_at("detach", address);
  if (table_.offsets_in({member.holder, member.range()}) != std::vector{member.offset})
    throw InvalidPointer(fmt::format("twinmem: detach: {} is not attached", describe(member)));
  write_to_mirror(member, member.value());
  table_.remove(member.address());
}

[[gnu::noinline]] void AttachedMembers::update_reassigned(std::string_view operation,
                                                          const BlockRange& part) {
  for (const Member& member : table_.reassigned_or_dangling_in(part)) {
    std::byte* const value = member.value();
    if (member.dangles_with(value)) {
      member.target_pin->require_live(fmt::format("{}: {} is still attached", operation, describe(member)));
      throw InvalidPointer(fmt::format("twinmem: {}: {} is still attached to a released object in {}",
                                       operation, describe(member),
                                       blocks_.queries().describe(member.target)));
    }
    table_.update(with_target(operation, member, value));
  }
}

std::vector<MemberTable::Referrer> AttachedMembers::find_referrers_for_resize(const BlockView& block,
                                                                              std::size_t bytes) {
  if (!table_.any()) return {};
  streams_.wait_all();  // Host work on a stream may be assigning to members.
  std::vector<MemberTable::Referrer> referrers =
      table_.referrers_of({block, {0, block.bytes}}, MemberTable::Scan::Always);
  for (const auto& [member, value, points_there] : referrers) {
    const bool is_cut_off = member.holder.record == block.record && member.range().end > bytes;
    if (!points_there || is_cut_off || block.offset_of(value) < bytes) continue;
    throw InvalidPointer(
        fmt::format("twinmem: resize of {} to {}: {} would point beyond its end; detach that first",
                    blocks_.queries().describe(block), format_bytes(bytes), describe(member)));
  }
  return referrers;
}

void AttachedMembers::move_after_resize(const BlockView& from, const BlockView& to,
                                        std::span<const MemberTable::Referrer> referrers) {
  std::vector<Member> redirected;
  std::vector<Member> changed_on_host;  // These members are in `redirected` too.
  for (auto [member, value, points_there] : referrers) {
    if (member.holder.record == from.record) member.holder = to;
    if (member.range().end > member.holder.bytes) continue;
    if (points_there) {
      std::byte* const first = from.on_host(value) ? to.host : to.record->device.load();
      changed_on_host.push_back(
          redirected.emplace_back(with_target("resize", member, first + from.offset_of(value))));
      continue;
    }
    // The host has pointed the member elsewhere, but the mirror's copy still has the old block's address.
    try {
      redirected.push_back(with_target("resize", member, value));
    } catch (const InvalidPointer&) {
      // The next upload reports the bad value, unless the program has corrected it by then.
      redirected.push_back(member.without_target());
    }
  }

  try {
    write_to_mirrors(redirected);
    for (Member member : table_.members_in({from, {0, from.bytes}})) {
      member.holder = to;
      if (member.range().end <= to.bytes) table_.insert_or_assign(member);
    }
    for (const Member& member : redirected) table_.update(member);
  } catch (...) {
    for (const Member& member : redirected) table_.mark_stale({member.holder, member.range()});
    throw;
  }
  for (const Member& member : changed_on_host) member.set_value(member.on_host);
  table_.remove_all_in({from, {0, from.bytes}});
}

void AttachedMembers::before_release(const BlockRange& part) noexcept {
  if (!table_.any()) return;
  table_.remove_all_in(part);
  or_warn("release", [&] {
    std::optional<Member> first_dangling;
    std::shared_ptr<ResidencyPin> pin;  // It names the released block in later errors.
    for (auto& [member, value, points_there] : table_.referrers_of(part, MemberTable::Scan::IfCheap)) {
      Member changed = member.without_target();
      if (points_there) {
        if (!pin) pin = residency_.pin(part.block);
        changed.target = part.block;
        changed.on_host = value;
        changed.target_pin = pin;
        changed.dangles = true;
        if (!first_dangling) first_dangling = changed;
      }
      table_.update(std::move(changed));
    }
    if (!first_dangling) return;
    warn(fmt::format("release of {}: {} is attached to it and now dangles; detach that first",
                     blocks_.queries().describe(part.block), describe(*first_dangling)));
  });
}

}  // namespace twinmem::detail
