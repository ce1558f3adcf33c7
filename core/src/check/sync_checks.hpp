#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/locks.hpp"
#include "check/access_checks.hpp"
#include "check/checker.hpp"
#include "check/time_share.hpp"
#include "registry/observer.hpp"

namespace twinmem::detail {

/// Finds the forgotten syncs of one block, for as long as it has two sides. It follows twinmem's own calls,
/// and passes the program's accesses to `AccessChecks`. The class is thread-safe, and does nothing after
/// `stop`.
class SyncChecks final : public SyncObserver,
                         public Closable,
                         public std::enable_shared_from_this<SyncChecks> {
 public:
  struct Block {
    BlockName name;
    WatchedSides::Memory host;
    WatchedSides::Memory device;
    std::size_t bytes;
    int device_id;
  };

  /// The pages stay open until the first `close`.
  SyncChecks(Checker& checker, const Block& block);
  /// Unprotects both sides, which may then be freed.
  void stop() noexcept;

  /// Waits for `last_use`, and returns the mistake that a read of a stale word of the host side would be.
  std::optional<Mistake> first_stale_on_host(const StreamRef& last_use);

  // The checker makes these calls.

  /// Returns true if the page does not allow such an access.
  bool protects(Side side, const void* address, bool writes);
  /// Checks a faulting access, and lets it go ahead.
  void handle_fault(Side side, MemoryAccess access, const void* address, void* context);
  void end_step(const SideAccess& access) noexcept;
  /// Checks the access of a library's function, and returns the range to give to `end_call`.
  Range open_for_call(Side side, const MemoryAccess& access, bool permanently);
  void end_call(Side side, const Range& range) noexcept;
  bool close() noexcept override;

  // Each `begin_copy` is followed by `submit_copy`, or by `remove_copy` if the copy has failed.

  std::uint64_t begin_copy(Side to, std::vector<Range> ranges, bool pageable, const StreamRef& stream);
  void submit_copy(std::uint64_t id, const StreamRef& stream);
  void remove_copy(std::uint64_t id) noexcept;

  void set_style(SyncStyle style) noexcept override;
  void before_read(const DeclaredRead& read, const StreamRef& stream) override;
  void before_write(Side side, const Range& range) override;
  void after_queued_write(const Range& range, bool every_byte, const StreamRef& stream) override;
  void before_tracked_download(const Range& range) override;
  void before_sync(Side to, std::span<const Range> ranges, const StreamRef& stream) override;
  void before_replay(Side to, std::span<const Range> ranges, const StreamRef& stream) override;
  void after_replay(Side to, std::span<const Range> ranges, bool checked, const StreamRef& stream) override;
  bool has_time_for_skipped_sync() override;
  void check_skipped_sync(Side to, const Range& range, CallSite site) override;
  void allow_loss(const Range& range) override;
  void forget(const Range& range) override;
  void set_ignored(const Range& range, bool ignored) override;
  void inherit(SyncObserver& old) override;

 private:
  using Lock = std::unique_lock<Mutex<LockRank::Checker>>;

  /// Holds what `stop` frees.
  struct State {
    State(const Block& block, bool simulated)
        : sides(block.host, block.device, block.bytes, simulated),
          accesses(sides, copies, block.bytes, simulated) {}

    WatchedSides sides;
    PendingCopies copies;
    AccessChecks accesses;
  };

  /// Calls `work` with the lock held, unless the checks have stopped.
  template <class Work>
  void with_state(const Work& work) {
    const Lock lock(mutex_);
    if (state_) work(*state_);
  }
  /// Adds what every mistake of the block has. It needs the lock.
  Mistake with_block_details(Mistake mistake);
  void report(std::optional<Mistake> mistake) const;

  /// Compares both sides with what they hold now. Returns false if the GPU's side could not be read.
  bool compare_now(const Range& range);
  /// Compares both sides in the order of `stream`, and then reports what `check` finds.
  void compare_in_order(std::span<const Range> ranges, const StreamRef& stream,
                        std::function<std::optional<Mistake>(State&)> check);
  void prepare_check(SideAccess& access);
  void complete_copy(std::uint64_t id) noexcept;
  /// Calls `end` once `stream` has finished its present work, which writes the side `to`. If that is the
  /// host, check mode waits for no stream meanwhile, since its wait would hide a missing wait of the
  /// program's.
  void end_on_stream(Side to, const StreamRef& stream, std::function<void()> end);

  Checker& checker_;
  BlockName name_;
  std::byte* mirror_;
  std::size_t bytes_;
  int device_;
  bool simulated_;

  Mutex<LockRank::Checker> mutex_;
  std::optional<State> state_;
  SyncStyle style_ = SyncStyle::Explicit;
  std::optional<PastSync> last_sync_;
  std::uint64_t completed_copies_ = 0;
  bool reported_read_on_device_ = false;
  TimeShare skipped_syncs_;
  TimeShare refetches_;  // These are the first faults on a GPU after the pages have been closed.
};

}  // namespace twinmem::detail
