#pragma once

#include <memory>
#include <utility>

#include "check/checker.hpp"
#include "check/sync_state.hpp"

namespace twinmem::detail {

/// Handles the program's own accesses to a block with two sides, which arrive as page faults or as calls of
/// hooked functions. It passes each access to `AccessChecks`, and opens the pages for it. The class is
/// thread-safe.
class FaultChecks final : public Closable, public std::enable_shared_from_this<FaultChecks> {
 public:
  /// The pages stay open until the first `close`.
  FaultChecks(Checker& checker, std::shared_ptr<SyncState> state)
      : checker_(checker), state_(std::move(state)) {}

  /// Returns true if the page does not allow such an access.
  bool protects(Side side, const void* address, bool writes);
  /// Checks a faulting access, and lets it go ahead.
  void handle_fault(Side side, MemoryAccess access, const void* address, void* context);
  void end_step(const SideAccess& access) noexcept;
  /// Checks the access of a library's function, and returns the range to give to `end_call`.
  Range open_for_call(Side side, const MemoryAccess& access, bool permanently);
  void end_call(Side side, const Range& range) noexcept;
  bool close() noexcept override;

 private:
  using State = SyncState::Locked;

  void prepare_check(SideAccess& access);

  Checker& checker_;
  std::shared_ptr<SyncState> state_;
};

}  // namespace twinmem::detail
