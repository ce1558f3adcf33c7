#include "check/checked_block.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/host_memory.hpp"
#include "base/protection_bypass.hpp"
#include "base/warnings.hpp"
#include "check/function_hooks.hpp"

namespace twinmem::detail {
namespace {

constexpr std::uint16_t margin_value = 0xCBCB;
constexpr std::uint16_t released_value = 0xFFFF;  // Floats of any width read this as NaN.

}  // namespace

CheckedBlock::CheckedBlock(Checker& checker, const BlockView& block, BlockFlags flags,
                           std::size_t front_margin, std::string_view label, SourceLine site)
    : checker_(checker),
      name_{std::string(label), std::move(site), block.bytes, flags.adopted},
      placement_(block.placement),
      bytes_(block.bytes),
      front_margin_(front_margin),
      sides_may_differ_(checker.lets_sides_differ(name_.label)) {
  const BackendTraits& traits = checker.streams().backend().traits();
  mirrored_ = traits.discrete && !block.one_sided() && !block.one_address();
  certain_bytes_ = bytes_ - std::min<std::size_t>(bytes_, flags.uncertain_bytes);
}

std::optional<Side> CheckedBlock::side_at(const void* address) {
  for (const Side side : {Side::Host, Side::Device}) {
    if (side_of(side) && side_of(side)->looked_up.overlaps({address_of(address), address_of(address) + 1}))
      return side;
  }
  return std::nullopt;
}

std::string CheckedBlock::describe_if_released(const void* address) {
  const Lock lock(mutex_);
  const std::optional<Side> side = side_at(address);
  return released_ && side ? name_.describe(static_cast<const std::byte*>(address) - side_of(*side)->first)
                           : "";
}

std::array<FillPatterns::Pattern, 2> CheckedBlock::margins(const CheckedSide& checked) const {
  return {{{checked.first - checked.margin, checked.margin, margin_value},
           {checked.first + bytes_, checked.tail, margin_value}}};
}

void CheckedBlock::add_side(Side side, std::byte* first, bool own) {
  const BackendTraits& traits = checker_.streams().backend().traits();
  const bool by_kernels =
      traits.discrete && !traits.simulated && (side == Side::Device || placement_.kind == AllocKind::Unified);
  // Adopted memory has no margins, so only the sides of a mirrored block are checked.
  if (!own && (!mirrored_ || certain_bytes_ == 0)) return;
  checker_.released_arrays().forget(first, bytes_);
  const std::size_t page = system_page();
  CheckedSide checked = {.first = first,
                         .margin = own ? std::min(front_margin_, page) : 0,
                         .tail = own ? round_up(bytes_ + least_margin, page) - bytes_ : 0,
                         .device = by_kernels ? std::optional<int>(placement_.device_id) : std::nullopt,
                         .edges = {own, own}};
  if (!own && !by_kernels) checked.edges = PageProtection::edges_of_foreign_array(first, certain_bytes_);
  checked.looked_up = {address_of(first) - checked.margin,
                       address_of(first) + (own ? bytes_ + checked.tail : certain_bytes_)};
  if (!own && checked.edges.front)
    checked.looked_up = {checked.looked_up.begin / page * page, round_up(checked.looked_up.end, page)};

  const std::scoped_lock fill_lock(fill_mutex_);
  if (own) {
    // New memory is filled, so that old contents cannot be mistaken for synced data, and every write shows.
    const auto [before, after] = margins(checked);
    const FillPatterns::Pattern unset = {first, side == Side::Device || mirrored_ ? round_up(bytes_, 2) : 0,
                                         side == Side::Device ? unset_on_device : unset_on_host};
    checker_.patterns().fill(std::array{unset, before, after}, checked.device);
  }
  const Lock lock(mutex_);
  exposed_ = exposed_ || (side == Side::Device && !own);
  const Range found_at = side_of(side).emplace(std::move(checked)).looked_up;
  checker_.add_range(first - (address_of(first) - found_at.begin), found_at.size(), shared_from_this());
}

void CheckedBlock::attach(const BlockView& block) {
  if (block.host != nullptr && !side_of(Side::Host)) add_side(Side::Host, block.host, !name_.adopted);
  const bool has_device_side = block.device != nullptr && !block.one_address();
  const bool owns_device_side = block.record->device_extent != nullptr;
  if (has_device_side) add_side(Side::Device, block.device, owns_device_side);
  // The hooks must be in place before a page is protected.
  update_function_hooks();
  if (has_device_side && mirrored_) start_sync_checks(!owns_device_side);
  const Lock lock(mutex_);
  protect();
}

void CheckedBlock::start_sync_checks(bool device_has_values) {
  const BackendTraits& traits = checker_.streams().backend().traits();
  Lock lock(mutex_);
  if (sides_may_differ_ || !side_of(Side::Host) || !side_of(Side::Device)) return;
  const auto memory_of = [&](Side side, bool protects) {
    return WatchedSides::Memory{side_of(side)->first,
                                protects ? std::optional(side_of(side)->edges) : std::nullopt};
  };
  // A GPU that uses the host's page tables would fault on a protected page.
  const SyncState::Block block = {name_, memory_of(Side::Host, !traits.uses_host_page_tables),
                                  memory_of(Side::Device, traits.simulated), certain_bytes_,
                                  placement_.device_id};
  lock.unlock();
  const auto made = std::make_shared<SyncChecks>(checker_, block);
  if (device_has_values) made->forget({0, certain_bytes_});
  lock.lock();
  syncs_ = made;
  lock.unlock();
  // The pages are closed only now, since another thread's fault must find the checks.
  if (made->faults()->close()) checker_.note_open(made->faults());
}

void CheckedBlock::stop_sync_checks() noexcept {
  if (const std::shared_ptr<SyncChecks> stopped = sync_checks()) stopped->stop();
  const Lock lock(mutex_);
  syncs_.reset();
}

std::shared_ptr<SyncChecks> CheckedBlock::sync_checks() {
  const Lock lock(mutex_);
  return syncs_;
}

void CheckedBlock::let_sides_differ() noexcept {
  stop_sync_checks();
  const Lock lock(mutex_);
  sides_may_differ_ = true;
  protect();
}

bool CheckedBlock::sides_may_differ() {
  const Lock lock(mutex_);
  return sides_may_differ_;
}

void CheckedBlock::drop_side(Side side) noexcept {
  std::optional<CheckedSide>& checked = side_of(side);
  if (!checked) return;
  checked->protection.reset();
  checker_.remove_range(checked->first - (address_of(checked->first) - checked->looked_up.begin), *this);
  checked.reset();
}

void CheckedBlock::detach_mirror(const StreamRef& last_use) noexcept {
  or_warn("check mode", [&] { checker_.streams().wait(last_use); });
  stop_sync_checks();
  check_margins(true);
  const std::scoped_lock fill_lock(fill_mutex_);
  const Lock lock(mutex_);
  drop_side(Side::Device);
}

void CheckedBlock::protect() noexcept {
  const bool discrete = checker_.streams().backend().traits().discrete;
  for (const Side side : {Side::Host, Side::Device}) {
    std::optional<CheckedSide>& checked = side_of(side);
    if (!checked || checked->device) continue;
    const bool closed =
        released_ ? !misuse_reported_ : side == Side::Device && discrete && !exposed_ && !open_ && !syncs_;
    if (!closed) {
      checked->protection.reset();
    } else if (!checked->protection) {
      or_warn("check mode", [&] {
        checked->protection = std::make_unique<PageProtection>(checked->first, bytes_, checked->edges);
        checked->protection->set({0, bytes_}, PageAccess::None);
      });
    }
  }
}

bool CheckedBlock::close() noexcept {
  const Lock lock(mutex_);
  open_ = false;
  protect();
  return false;
}

std::optional<CheckedBlock::OwnProtection> CheckedBlock::apply_own_protection(const void* address) {
  Lock lock(mutex_);
  const std::optional<Side> side = side_at(address);
  if (!side) return std::nullopt;
  const CheckedSide& checked = *side_of(*side);
  OwnProtection found = {*side,
                         checked.protection && checked.protection->access_at(address) == PageAccess::None,
                         syncs_ ? syncs_->faults() : nullptr};
  std::optional<Mistake> mistake;
  const std::ptrdiff_t offset = static_cast<const std::byte*>(address) - checked.first;
  if (released_ && found.was_protected) {
    misuse_reported_ = true;
    mistake = {Mistake::Kind::AfterRelease, *side, offset};
  } else if (!released_ && side == Side::Device && !checked.device && !exposed_ &&
             (found.was_protected || found.faults) && Accessor::current().kind == Accessor::Kind::Program) {
    exposed_ = true;
    mistake = {Mistake::Kind::OutsideStreamWork, *side, offset};
  } else if (found.was_protected) {
    open_ = true;
    checker_.note_open(shared_from_this());
  }
  protect();
  lock.unlock();
  if (mistake) checker_.mistakes().report(name_, *mistake);
  return found;
}

bool CheckedBlock::handle_fault(const void* address, void* context) {
  const std::optional<OwnProtection> touched = apply_own_protection(address);
  if (!touched || touched->was_protected || !touched->faults) return touched && touched->was_protected;
  const MemoryAccess access = faulting_access(address, context);
  if (!touched->faults->protects(touched->side, address, access.writes)) return false;
  touched->faults->handle_fault(touched->side, access, address, context);
  return true;
}

std::optional<Checker::OpenedRange> CheckedBlock::open_for_call(const void* address, MemoryAccess access,
                                                                bool permanently) {
  if (const Lock lock(mutex_); side_at(address) == Side::Device) {
    // MPI takes device addresses if it is GPU-aware, or if twinmem stages them and brings them up to date.
    if (!exposed_ || side_of(Side::Device)->device) return std::nullopt;
    access.reads = false;
  }
  const std::optional<OwnProtection> touched = apply_own_protection(address);
  if (!touched || !touched->faults) return std::nullopt;
  return Checker::OpenedRange{touched->faults, touched->side,
                              touched->faults->open_for_call(touched->side, access, permanently)};
}

void CheckedBlock::expose_to_host() noexcept {
  const Lock lock(mutex_);
  if (!std::exchange(exposed_, true)) protect();
}

void CheckedBlock::skip_checks_at_release() noexcept {
  const Lock lock(mutex_);
  abandoned_ = true;
}

void CheckedBlock::check_margins(bool device_too) noexcept {
  std::vector<std::string> warnings;
  or_warn("check mode", [&] {
    const std::scoped_lock fill_lock(fill_mutex_);
    if (const Lock lock(mutex_); released_) return;
    const ProtectionBypass bypass;
    for (const Side side : {Side::Host, Side::Device}) {
      std::optional<CheckedSide>& checked = side_of(side);
      if (!checked || checked->margin == 0 || (checked->device && !device_too)) continue;
      for (std::size_t end = 0; end < 2; ++end) {
        if (checked->overrun_reported.at(end)) continue;
        const std::byte* const changed =
            checker_.patterns().first_change({&margins(*checked).at(end), 1}, checked->device);
        if (changed == nullptr) continue;
        checked->overrun_reported.at(end) = true;
        warnings.push_back(fmt::format(
            "check: a write {} of a block, on the {}: {}", end == 0 ? "before the start" : "past the end",
            side == Side::Host ? "host" : "device", name_.describe(changed - checked->first)));
      }
    }
  });
  for (const std::string& warning : warnings) warn(warning);
}

bool CheckedBlock::release(const StreamRef& last_use) noexcept {
  bool keeps = false;
  if (const Lock lock(mutex_); !abandoned_) {
    keeps = std::ranges::any_of(sides_, [](const auto& checked) { return checked && checked->margin != 0; });
  }
  keeps = keeps && or_warn("check mode", [&] { checker_.streams().wait(last_use); });
  const std::shared_ptr<SyncChecks> syncs = name_.adopted && !abandoned_ ? sync_checks() : nullptr;
  std::optional<Mistake> lost;
  if (syncs) or_warn("check mode", [&] { lost = syncs->first_stale_on_host(last_use); });
  stop_sync_checks();
  if (lost) checker_.released_arrays().watch(side_of(Side::Host)->first + lost->offset, name_, *lost);
  expose_to_host();
  if (keeps) check_margins(true);

  const std::scoped_lock fill_lock(fill_mutex_);
  Lock lock(mutex_);
  for (const Side side : {Side::Host, Side::Device}) {
    if (const auto& checked = side_of(side); checked && (!keeps || checked->margin == 0)) drop_side(side);
  }
  lock.unlock();
  // Page protection does not stop a real kernel, so the memory is filled too.
  bool filled = true;
  try {
    for (const auto& checked : sides_) {
      if (checked)
        checker_.patterns().fill(std::array{FillPatterns::Pattern{checked->first, bytes_, released_value}},
                                 checked->device);
    }
  } catch (const std::exception&) {
    filled = false;
  }
  lock.lock();
  released_ = true;
  misuse_reported_ = !filled;  // Memory that is not filled would look as if it had been written.
  protect();
  return keeps;
}

void CheckedBlock::finish() noexcept {
  std::string warning;
  or_warn("check mode", [&] {
    const std::scoped_lock fill_lock(fill_mutex_);
    Lock lock(mutex_);
    const bool reported = std::exchange(misuse_reported_, true);
    protect();
    lock.unlock();
    for (const auto& checked : sides_) {
      if (!checked || reported || !warning.empty()) continue;
      const std::array patterns = {FillPatterns::Pattern{checked->first, bytes_, released_value}};
      if (const std::byte* const changed = checker_.patterns().first_change(patterns, checked->device)) {
        warning = fmt::format("check: a write after release: {}", name_.describe(changed - checked->first));
      }
    }
  });
  if (!warning.empty()) warn(warning);
  const std::scoped_lock fill_lock(fill_mutex_);
  const Lock lock(mutex_);
  drop_side(Side::Host);
  drop_side(Side::Device);
}

}  // namespace twinmem::detail
