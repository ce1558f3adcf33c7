#include "tracking/resizer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "base/protection_bypass.hpp"

namespace twinmem::detail {
namespace {

void copy_checked_state(const LockedBlock& from, const LockedBlock& to) {
  if (from.checks() == nullptr || to.checks() == nullptr) return;
  if (from.checks()->sides_may_differ()) to.checks()->let_sides_differ();
  const std::shared_ptr<SyncObserver> old = from.checked_syncs();
  if (const auto fresh = to.checked_syncs(); old && fresh) fresh->inherit(*old);
}

}  // namespace

void Resizer::copy_contents(LockedBlock& from, LockedBlock& to) {
  if (from.hazards() != nullptr && from.hazards()->any_open()) {
    throw Error(fmt::format("twinmem: resize of {}: a DeviceAccess to it is still alive",
                            blocks_.queries().describe(from.block)));
  }
  // An evictable mirror that has no residency pin is evicted first, so that two mirrors need not fit at once.
  if (from.state() != nullptr && from.state()->eviction_entry && from.state()->pins == 0)
    residency_.evict(from);
  streams_.wait_all();

  const ProtectionBypass bypass;
  const Range kept = {0, std::min(from.block.bytes, to.block.bytes)};
  const auto worth_copying = [&](Side side) {
    if (from.address(side) == nullptr) return false;
    if (from.block.one_address())
      return (side == Side::Device) == (from.block.placement.kind == AllocKind::Unified);
    return from.hazards() == nullptr || from.state()->validity.stale(side, kept) != std::vector{kept};
  };
  if (from.block.device != nullptr) residency_.ensure_mirror(to);
  // The host's value of an attached member exists only on the host, however stale the bytes around it are.
  if (worth_copying(Side::Host) || member_table_.any_in({from.block, kept}))
    std::memcpy(to.block.host, from.block.host, kept.size());
  if (worth_copying(Side::Device)) {
    copier_.run_on_device(from.block.placement.device_id, {}, [&](NativeStream stream) {
      copier_.memcpy_async({to.block.device, from.block.device, kept.size()}, stream);
    });
  }
}

void Resizer::copy_tracking_state(const LockedBlock& from, const LockedBlock& to) {
  if (from.block.one_sided()) return;
  to.record().uploaded = from.record().uploaded;
  if (from.state() == nullptr) return;
  from.state()->pending_changes.apply();
  TrackingState& state = to.ensure_state();
  state.validity = from.state()->validity;
  state.validity.resize(from.block.bytes, to.block.bytes);
  state.pending_changes.set_synced_in_parts(from.state()->pending_changes.synced_in_parts());
  if (from.hazards() != nullptr) {
    to.ensure_tracked(streams_, to.whole());
  } else if (const Range added = {from.block.bytes, to.block.bytes}; added.begin < added.end) {
    // The program may fill the added bytes through a raw pointer on either side, so they must not inherit
    // the staleness of the last old byte.
    if (to.record().uploaded) {
      state.validity.mark_synced(added);
    } else if (state.validity.any_stale(Side::Host, added)) {
      state.validity.mark_new(Side::Host, added);
    }
  }
}

void* Resizer::resize(void* ptr, std::size_t bytes, std::size_t type_alignment, CallSite site) {
  if (ptr == nullptr) return blocks_.allocate(bytes, type_alignment, {}, site);
  const BlockView old = registry_.find(ptr);
  if (!old || blocks_.queries().flags_of(old).owned || ptr != old.first()) {
    throw InvalidPointer(
        fmt::format("twinmem: resize of {}: it is not an address that allocate returned", ptr));
  }
  if (blocks_.queries().flags_of(old).adopted) {
    throw Error(fmt::format("twinmem: resize of {}: it is adopted; release it, resize it and adopt it again",
                            blocks_.queries().describe(old)));
  }
  if (bytes == old.bytes) return ptr;
  Recording::refuse("resize");
  const std::vector<MemberTable::Referrer> referrers = members_.find_referrers_for_resize(old, bytes);
  std::string label;
  void* const fresh = blocks_.allocate(bytes, type_alignment, blocks_.queries().options_of(old, label), site);
  try {
    if (fresh != nullptr) {
      if (auto* const listener = listener_.load()) listener(old, registry_.find(fresh));
      LockedBlock from(old);
      LockedBlock to(registry_.find(fresh));
      copy_contents(from, to);
      copy_tracking_state(from, to);
      copy_checked_state(from, to);
    }
    if (fresh != nullptr && member_table_.any())
      members_.move_after_resize(old, registry_.find(fresh), referrers);
  } catch (...) {
    blocks_.release(fresh, {});
    throw;
  }
  blocks_.release(ptr, {});
  return fresh;
}

}  // namespace twinmem::detail
