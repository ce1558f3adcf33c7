#include "check/fault_checks.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/host_memory.hpp"
#include "base/warnings.hpp"
#include "check/function_hooks.hpp"

namespace twinmem::detail {

/// Does the part of a check that needs the device, and so cannot hold the lock. On a GPU, that is to compare
/// the window of the access. Where CUDA must not be called, the access goes unchecked.
void FaultChecks::prepare_check(SideAccess& access) {
  if (access.side == Side::Device) return;
  Accessor::Kind& accessor = access.accessor.kind;
  bool compared = true;
  state_->with_lock(
      [&](State& state) { compared = state.sides.compared_around(Side::Host, access.possible).has_value(); });
  if (!compared && accessor == Accessor::Kind::Program) update_function_hooks();
  if (!state_->simulated() && (accessor != Accessor::Kind::Program || (!compared && is_called_by_driver())))
    accessor = Accessor::Kind::Unchecked;
  if (compared || accessor != Accessor::Kind::Program) return;
  if (access.reads && !access.writes) {
    state_->with_lock([](State& state) { state.accesses.remember_pending_uploads(); });
    checker_.queued_work().wait_briefly();
  }
  if (state_->simulated()) return;
  Range window = access.possible;
  state_->with_lock([&](State& state) { window = state.sides.next_window(Side::Host, access.possible); });
  if (state_->compare_now(window)) {
    state_->with_lock([&](State& state) { state.sides.set_compared(Side::Host, window); });
  } else {
    accessor = Accessor::Kind::Unchecked;
  }
}

bool FaultChecks::protects(Side side, const void* address, bool writes) {
  bool refused = false;
  state_->with_lock([&](State& state) {
    const PageProtection* const pages = state.sides.pages(side);
    refused =
        pages != nullptr && pages->access_at(address) < (writes ? PageAccess::ReadWrite : PageAccess::Read);
  });
  return refused;
}

void FaultChecks::handle_fault(Side side, MemoryAccess access, const void* address, void* context) {
  std::optional<SideAccess> located;
  state_->with_lock([&](State& state) {
    // An access that began on the open page before this one faults at the start of this one.
    constexpr std::size_t narrow = 4;
    const std::byte* const before = static_cast<const std::byte*>(address) - 1;
    if (access.first == address && address_of(address) % system_page() == 0 &&
        address != state.sides.first(side) && access.most_bytes <= 64 &&
        state.sides.pages(side)->access_at(before) != PageAccess::None) {
      access.least_bytes = std::min(access.least_bytes, narrow);
    }
    located = state.accesses.locate(side, access);
  });
  if (!located) return;
  prepare_check(*located);
  std::optional<Mistake> mistake;
  state_->with_lock([&](State& state) {
    mistake = state.accesses.check(*located);
    if (mistake) {
      mistake = state.with_block_details(*mistake);
    } else if (state.accesses.resume(*located, address, context)) {
      Checker::note_step(shared_from_this(), *located);
    }
  });
  checker_.note_open(shared_from_this());
  // The access faults again if it needs more than `check` has opened, so the warning handler may use the
  // block.
  state_->report(std::move(mistake));
}

void FaultChecks::end_step(const SideAccess& access) noexcept {
  state_->with_lock([&](State& state) { state.accesses.end_step(access); });
}

Range FaultChecks::open_for_call(Side side, const MemoryAccess& access, bool permanently) {
  std::optional<SideAccess> located;
  state_->with_lock([&](State& state) { located = state.accesses.locate(side, access); });
  if (!located) return {};
  prepare_check(*located);
  std::optional<Mistake> mistake;
  state_->with_lock([&](State& state) {
    mistake = state.accesses.check(*located);
    if (mistake) mistake = state.with_block_details(*mistake);
    state.accesses.open_for_call(*located, permanently);
  });
  checker_.note_open(shared_from_this());
  state_->report(std::move(mistake));
  return located->possible;
}

void FaultChecks::end_call(Side side, const Range& range) noexcept {
  or_warn("check mode", [&] {
    state_->with_lock([&](State& state) { state.sides.end_call(side, range); });
    checker_.note_open(shared_from_this());
  });
}

bool FaultChecks::close() noexcept {
  bool again = false;
  or_warn("check mode", [&] {
    state_->with_lock([&](State& state) {
      if (!state_->simulated() && state.refetches.is_used_up()) {
        state.sides.leave_open();
        again = true;
        return;
      }
      constexpr std::chrono::microseconds typical_refetch(100);
      state.refetches.spend(typical_refetch);
      state.accesses.close();
      again = state_->simulated() && !state.sides.unwatched().empty();
    });
  });
  return again;
}

}  // namespace twinmem::detail
