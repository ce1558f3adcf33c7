// Moving a block to memory of another size.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "base/permit.hpp"
#include "tracking/held.hpp"

namespace twinmem::detail {

void Mirrors::move_contents(Held& from, Held& to) {
  if (from.hazards() != nullptr && from.hazards()->any_open()) {
    throw Error(fmt::format("twinmem: resize of {}: a DeviceAccess to it is still alive",
                            blocks_.describe(from.block)));
  }
  // Two mirrors of it need not fit at once, unless something keeps the old one's address.
  if (from.tracker() != nullptr && from.tracker()->eviction_entry && from.tracker()->holds == 0) evict(from);
  streams_.wait_all();

  const Permit permit;
  const Range kept = {0, std::min(from.block.bytes, to.block.bytes)};
  const auto worth_copying = [&](Side side) {
    if (from.address(side) == nullptr) return false;
    if (from.block.one_address())
      return (side == Side::Device) == (from.block.placement.kind == AllocKind::Unified);
    return from.hazards() == nullptr || from.tracker()->validity.stale(side, kept) != std::vector{kept};
  };
  if (from.block.device != nullptr) give_mirror(to);
  // Only the host has its own value of an attached member, however stale the rest is.
  if (worth_copying(Side::Host) || attachments_.any_in({from.block, kept}))
    std::memcpy(to.block.host, from.block.host, kept.size());
  if (worth_copying(Side::Device)) {
    copier_.on_device(from.block.placement.device_id, {}, [&](NativeStream stream) {
      copier_.copy_plainly({to.block.device, from.block.device, kept.size()}, stream);
    });
  }

  if (from.block.one_sided()) return;
  to.record().uploaded = from.record().uploaded;
  if (from.tracker() == nullptr) return;
  from.tracker()->history.apply();
  Tracker& state = tracker(to);
  state.validity = from.tracker()->validity;
  state.validity.resize(from.block.bytes, to.block.bytes);
  state.history.set_synced_in_parts(from.tracker()->history.synced_in_parts());
  if (from.hazards() != nullptr) {
    track(to, to.whole());
  } else if (const Range added = {kept.end, to.block.bytes}; added.size() != 0) {
    // The program may fill these through a raw pointer on either side, so an earlier write must not claim
    // them.
    if (to.record().uploaded) {
      state.validity.synced(added);
    } else if (state.validity.any_stale(Side::Host, added)) {
      state.validity.start_on(Side::Host, added);
    }
  }
}

void* Mirrors::resize(void* ptr, std::size_t bytes, std::size_t type_alignment, CallSite site) {
  if (ptr == nullptr) return blocks_.allocate(bytes, type_alignment, {}, site);
  const BlockView old = registry_.find(ptr);
  if (!old || blocks_.marks_of(old).owned || ptr != (old.host != nullptr ? old.host : old.device)) {
    throw InvalidPointer(
        fmt::format("twinmem: resize of {}: it is not an address that allocate returned", ptr));
  }
  if (blocks_.marks_of(old).adopted) {
    throw Error(fmt::format("twinmem: resize of {}: it is adopted; release it, resize it and adopt it again",
                            blocks_.describe(old)));
  }
  if (bytes == old.bytes) return ptr;
  Recording::refuse("resize");
  const std::vector<Attachments::Dependent> dependents = dependents_of_resize(old, bytes);
  std::string label;
  void* const fresh = blocks_.allocate(bytes, type_alignment, blocks_.options_of(old, label), site);
  try {
    if (fresh != nullptr) {
      Held from(old);
      Held to(registry_.find(fresh));
      move_contents(from, to);
    }
    if (fresh != nullptr && attachments_.any()) move_members(old, registry_.find(fresh), dependents);
  } catch (...) {
    blocks_.release(fresh, {});
    throw;
  }
  blocks_.release(ptr, {});
  return fresh;
}

}  // namespace twinmem::detail
