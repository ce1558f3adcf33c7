#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/locks.hpp"
#include "check/checker.hpp"
#include "check/page_protection.hpp"
#include "check/sync_checks.hpp"
#include "registry/observer.hpp"

namespace twinmem::detail {

/// Holds check mode's state of one block, from its allocation until its memory goes back to a pool.
///
/// A fill pattern in the margins catches overruns. Page protection catches a use after release, and the
/// host's use of a simulated device's memory. While the block has two sides, its `SyncChecks` own their
/// protection.
class CheckedBlock final : public BlockChecks,
                           public Closable,
                           public std::enable_shared_from_this<CheckedBlock> {
 public:
  CheckedBlock(Checker& checker, const BlockView& block, BlockFlags flags, std::size_t front_margin,
               std::string_view label, SourceLine site);

  /// Starts checking the sides of a new block, or the new mirror of a block.
  void attach(const BlockView& block);
  void detach_mirror(const StreamRef& last_use) noexcept;
  /// Checks the margins of a released block, and protects its memory. Returns true if that memory should be
  /// quarantined until `finish`, which reports any write to it since the release.
  bool release(const StreamRef& last_use) noexcept;
  void finish() noexcept;

  std::shared_ptr<SyncChecks> sync_checks();
  std::shared_ptr<SyncObserver> syncs() override { return sync_checks(); }
  void let_sides_differ() noexcept override;
  bool sides_may_differ() override;
  void expose_to_host() noexcept override;
  void skip_checks_at_release() noexcept override;
  bool close() noexcept override;

  void check_margins(bool device_too) noexcept;

  /// Returns false if the block's protection allows the access.
  bool handle_fault(const void* address, void* context);
  /// Opens the side that holds `address` for the access of a library's function.
  std::optional<Checker::OpenedRange> open_for_call(const void* address, MemoryAccess access,
                                                    bool permanently);
  /// Returns a text such as "byte 8 of 'u' (1 KiB, allocated at a.cpp:3)", or none if the block is live.
  std::string describe_if_released(const void* address);

 private:
  using Lock = std::unique_lock<Mutex<LockRank::Checker>>;

  /// Describes the host array or the mirror, with its margins.
  struct CheckedSide {
    std::byte* first;
    std::size_t margin;         ///< It is the margin before the array; an adopted array has none.
    std::size_t tail;           ///< It is the margin after the array.
    std::optional<int> device;  ///< It is set if only that device can write the memory.
    PageProtection::OwnedEdges edges;
    Range looked_up = {};  ///< The checker finds the block at these addresses.
    std::unique_ptr<PageProtection> protection = {};
    std::array<bool, 2> overrun_reported = {};
  };

  /// Describes what a block's own protection makes of an access.
  struct OwnProtection {
    Side side;
    bool was_protected = false;
    std::shared_ptr<FaultChecks> faults = {};
  };

  std::optional<CheckedSide>& side_of(Side side) { return sides_[static_cast<std::size_t>(side)]; }
  std::optional<Side> side_at(const void* address);
  void add_side(Side side, std::byte* first, bool own);
  void drop_side(Side side) noexcept;
  void start_sync_checks(bool device_has_values);
  void stop_sync_checks() noexcept;
  std::optional<OwnProtection> apply_own_protection(const void* address);
  /// Brings the block's own page protection up to date. It needs the lock.
  void protect() noexcept;
  std::array<FillPatterns::Pattern, 2> margins(const CheckedSide& checked) const;

  Checker& checker_;
  BlockName name_;
  Placement placement_;
  std::size_t bytes_;
  std::size_t certain_bytes_ =
      0;  // It leaves out an adopted array's last bytes, if they may be a neighbour's.
  std::size_t front_margin_;
  bool mirrored_ = false;

  /// This lock is held while check mode reads or fills the sides, so that they cannot be freed meanwhile.
  Mutex<LockRank::Margins> fill_mutex_;

  Mutex<LockRank::Checker> mutex_;  // It guards the following members.
  std::array<std::optional<CheckedSide>, 2> sides_;
  std::shared_ptr<SyncChecks> syncs_;
  bool sides_may_differ_;
  bool open_ = false;  // Stream work or twinmem is using a simulated device's memory.
  bool exposed_ = false;
  bool abandoned_ = false;
  bool released_ = false;
  bool misuse_reported_ = false;
};

}  // namespace twinmem::detail
