#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "check/faulting_access.hpp"
#include "check/mistakes.hpp"
#include "check/pending_copies.hpp"
#include "check/step_budget.hpp"
#include "check/watched_sides.hpp"

namespace twinmem::detail {

/// Describes an access to one side of a block, in offsets.
struct SideAccess {
  Side side;
  Range certain;   ///< The access covers these bytes. It may be empty.
  Range possible;  ///< It covers no others. It is never empty.
  bool reads;
  bool writes;
  bool copies;
  bool may_discard_lanes;
  Accessor accessor;
  bool overwrites_stale = false;  ///< `resume` sets it.

  PageAccess needs() const { return writes ? PageAccess::ReadWrite : PageAccess::Read; }
};

/// Checks the program's accesses to the closed pages of a mirrored block, and decides how each goes ahead.
/// The class is not thread-safe.
///
/// A page that holds stale bytes stays closed while the program reads its other bytes or overwrites some,
/// since each such instruction runs as a single step. Beyond the `StepBudget`, the page is opened, and a
/// write counts as one to the whole page.
class AccessChecks {
 public:
  AccessChecks(WatchedSides& sides, const PendingCopies& copies, std::size_t bytes, bool simulated)
      : sides_(sides), copies_(copies), bytes_(bytes), simulated_(simulated) {}

  /// Converts an access to offsets.
  SideAccess locate(Side side, const MemoryAccess& access);

  /// Compares the sides around the access on `sim`. On a GPU, the caller has done that. This function then
  /// returns any mistake, and opens the pages nearby that need no more checks.
  std::optional<Mistake> check(const SideAccess& access);
  /// Lets a faulting instruction go ahead. Returns true if it runs as a single step, and needs `end_step`.
  bool resume(SideAccess& access, const void* address, void* context);
  void end_step(const SideAccess& access);
  /// Lets a function of a library use the bytes, until `WatchedSides::end_call`.
  void open_for_call(const SideAccess& access, bool permanently);

  /// Call this before check mode waits for the streams. A write to the bytes of their uploads is then still
  /// reported, until the program's next call that could have waited.
  void remember_pending_uploads();

  /// Stops the reports of reads on that side until `close`, and keeps syncs from reporting the same bytes.
  void suppress_warnings(Side side);
  void close();

 private:
  Range whole() const { return {0, bytes_}; }
  void close(Side side);
  Range compare_around(const SideAccess& access);
  std::optional<Mistake> find_mistake(const SideAccess& access);
  bool may_discard_stale_lanes(const SideAccess& access);
  void stop_stepping();

  WatchedSides& sides_;
  const PendingCopies& copies_;
  std::size_t bytes_;
  bool simulated_;
  std::vector<PendingCopies::Copy> awaited_uploads_;
  std::uint64_t awaited_at_call_ = 0;
  std::array<bool, 2> suppressed_ = {};
  std::optional<Side> side_in_use_;
  unsigned side_switches_ = 0;  // The program has gone from one side to the other this often since `close`.
  StepBudget budget_;
  bool stepping_stopped_ = false;
  unsigned unchanging_writes_ = 0;
  std::vector<SideAccess> stepped_writes_;
};

}  // namespace twinmem::detail
