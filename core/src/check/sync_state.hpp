#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "base/locks.hpp"
#include "check/access_checks.hpp"
#include "check/checker.hpp"
#include "check/time_share.hpp"

namespace twinmem::detail {

/// Holds what check mode knows of one block's two sides, and brings it up to date by comparing them.
/// `SyncChecks` and `FaultChecks` share it. The class is thread-safe, and does nothing after `stop`.
class SyncState : public std::enable_shared_from_this<SyncState> {
 public:
  struct Block {
    BlockName name;
    WatchedSides::Memory host;
    WatchedSides::Memory device;
    std::size_t bytes;
    int device_id;
  };

  /// Holds what the lock guards and `stop` frees.
  struct Locked {
    Locked(const Block& block, bool simulated)
        : sides(block.host, block.device, block.bytes, simulated),
          accesses(sides, copies, block.bytes, simulated) {}

    /// Adds what every mistake of the block has.
    Mistake with_block_details(Mistake mistake);

    WatchedSides sides;
    PendingCopies copies;
    AccessChecks accesses;
    SyncStyle style = SyncStyle::Explicit;
    std::optional<PastSync> last_sync;
    std::uint64_t completed_copies = 0;
    bool reported_read_on_device = false;
    TimeShare skipped_syncs;
    TimeShare refetches;  ///< These are the first faults on a GPU after the pages have been closed.
  };

  SyncState(Checker& checker, const Block& block);
  /// Unprotects both sides, which may then be freed.
  void stop() noexcept;

  std::size_t bytes() const { return bytes_; }
  bool simulated() const { return simulated_; }

  /// Calls `work` with the lock held, unless the checks have stopped.
  template <class Work>
  void with_lock(const Work& work) {
    const Lock lock(mutex_);
    if (locked_) work(*locked_);
  }
  void report(std::optional<Mistake> mistake) const;

  /// Compares both sides with what they hold now. Returns false if the GPU's side could not be read.
  bool compare_now(const Range& range);
  /// Compares both sides in the order of `stream`, and then reports what `check` finds.
  void compare_in_order(std::span<const Range> ranges, const StreamRef& stream,
                        std::function<std::optional<Mistake>(Locked&)> check);
  /// Takes over what is known of the block that a `resize` has replaced with this one.
  void inherit(SyncState& old);

 private:
  using Lock = std::unique_lock<Mutex<LockRank::Checker>>;

  Checker& checker_;
  BlockName name_;
  std::byte* mirror_;
  std::size_t bytes_;
  int device_;
  bool simulated_;

  Mutex<LockRank::Checker> mutex_;
  std::optional<Locked> locked_;
};

}  // namespace twinmem::detail
