// Pointers inside blocks. A sync copies around an attached member, so the host's copy is never overwritten,
// and the mirror's is written from the table.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <vector>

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

void Mirrors::refuse_captured_syncs(const Member& member) const {
  const Held held(member.holder);
  if (held.tracker() == nullptr || !held.tracker()->synced_by_captures.overlaps(member.range())) return;
  throw Error(
      fmt::format("twinmem: attach: {} is copied by a sync that was captured in a CUDA graph, whose launches "
                  "would overwrite it; use twinmem::Graph",
                  describe(member)));
}

void Mirrors::attach(const void* address) {
  Recording::refuse("attach");
  const Member found = member_at("attach", address);
  refuse_captured_syncs(found);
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

void Mirrors::follow_members_for_read(std::string_view operation, Side side, Access access,
                                      const Target& part) {
  if (side == Side::Device && access != Access::Write && attachments_.any_in(part) &&
      Held(part.block).tracks(part.range)) {
    follow_outdated_members(operation, part);
  }
}

[[gnu::noinline]] void Mirrors::follow_outdated_members(std::string_view operation, const Target& part) {
  for (const Member& member : attachments_.outdated_in(part)) {
    std::byte* const value = member.value();
    if (member.dangles_with(value)) {
      member.hold->require_in_place(fmt::format("{}: {} is still attached", operation, describe(member)));
      throw InvalidPointer(fmt::format("twinmem: {}: {} is still attached to a released object in {}",
                                       operation, describe(member), blocks_.describe(member.target)));
    }
    attachments_.update(aimed(operation, member, value));
  }
}

std::vector<Attachments::Dependent> Mirrors::dependents_of_resize(const BlockView& block, std::size_t bytes) {
  if (!attachments_.any()) return {};
  streams_.wait_all();  // work on a stream may be assigning to members
  std::vector<Attachments::Dependent> dependents =
      attachments_.dependents_of({block, {0, block.bytes}}, Attachments::Search::All);
  for (const auto& [member, value, points_there] : dependents) {
    const bool goes_too = member.holder.record == block.record && member.range().end > bytes;
    if (!points_there || goes_too || block.offset_of(value) < bytes) continue;
    throw InvalidPointer(
        fmt::format("twinmem: resize of {} to {}: {} would point beyond its end; detach that first",
                    blocks_.describe(block), readable(bytes), describe(member)));
  }
  return dependents;
}

/// Writes the mirrors' copies of the members, with one copy for each holder. Complete on return.
void Mirrors::write_members(std::span<const Member> members) {
  std::map<const std::byte*, const Member*> in_order;
  for (const Member& member : members) in_order.emplace(member.address(), &member);
  for (auto next = in_order.begin(); next != in_order.end();) {
    const BlockView& holder = next->second->holder;
    std::vector<Attachments::Value> values;
    for (; next != in_order.end() && next->second->holder.record == holder.record; ++next)
      values.push_back({next->second->offset, next->second->on_device});
    Held held(holder);
    write_members(held, values, {});
  }
}

/// The members in `from` go with it, and those that point into it follow it. All earlier work is over.
void Mirrors::move_members(const BlockView& from, const BlockView& to,
                           std::span<const Attachments::Dependent> dependents) {
  std::vector<Member> redirected;
  std::vector<Member> moved_pointers;  // those of them whose value changes on the host too
  for (auto [member, value, points_there] : dependents) {
    if (member.holder.record == from.record) member.holder = to;
    if (member.range().end > member.holder.bytes) continue;
    if (points_there) {
      std::byte* const first = from.on_host(value) ? to.host : to.record->device.load();
      moved_pointers.push_back(
          redirected.emplace_back(aimed("resize", member, first + from.offset_of(value))));
      continue;
    }
    // The mirror's copy must not keep the old address.
    try {
      redirected.push_back(aimed("resize", member, value));
    } catch (const InvalidPointer&) {
      redirected.push_back(
          member.without_target());  // the next upload reports it, unless it is mended by then
    }
  }

  try {
    write_members(redirected);
    for (Member member : attachments_.members_in({from, {0, from.bytes}})) {
      member.holder = to;
      if (member.range().end <= to.bytes) attachments_.put(member);
    }
    for (const Member& member : redirected) attachments_.update(member);
  } catch (...) {
    for (const Member& member : redirected) attachments_.note_missing({member.holder, member.range()});
    throw;
  }
  for (const Member& member : moved_pointers) member.set_value(member.on_host);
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
  if (!attachments_.any()) return;
  attachments_.remove_all_in(part);
  or_warn("release", [&] {
    std::optional<Member> dangling;
    std::shared_ptr<ResidencyPin> names_block;
    for (auto& [member, value, points_there] :
         attachments_.dependents_of(part, Attachments::Search::AllIfFew)) {
      Member changed = member.without_target();
      if (points_there) {
        if (!names_block) names_block = hold(part.block);
        changed.target = part.block;
        changed.on_host = value;
        changed.hold = names_block;
        changed.dangles = true;
        if (!dangling) dangling = changed;
      }
      attachments_.update(std::move(changed));
    }
    if (!dangling) return;
    warn(fmt::format("release of {}: {} is attached to it and now dangles; detach that first",
                     blocks_.describe(part.block), describe(*dangling)));
  });
}

}  // namespace twinmem::detail
