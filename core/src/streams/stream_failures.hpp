#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/locks.hpp"
#include "streams/fallible_work.hpp"

namespace twinmem::detail {

/// Prints the cause of wrong results that no call can throw, and ends the process with status 1.
[[noreturn]] TWINMEM_EXPORT void fail_process(std::string_view cause) noexcept;

/// Knows which `FallibleWork` the results of each stream depend on, so that a call which shows results to the
/// host can throw if they are wrong. The class is thread-safe.
///
/// A failure is thrown by every such call while the program has the work's object, and after that until it
/// has been thrown once. A failure that no call has thrown ends the process. In every function, the stream
/// `any_stream` stands for all streams.
class StreamFailures {
 public:
  /// Names one round of some work.
  struct Round {
    std::shared_ptr<FallibleWork> work;
    std::uint64_t number;
  };
  /// Lists the rounds that one point on a stream depends on.
  struct Snapshot {
    StreamId stream = no_stream;
    std::vector<Round> rounds;
  };

  /// While this returns false, no results can be wrong, and `check` and `inherit` need not be called.
  bool any_pending() const noexcept { return any_pending_.load(std::memory_order_acquire); }

  /// Records that the stream's later results depend on that round.
  TWINMEM_EXPORT void add(const std::shared_ptr<FallibleWork>& work, std::uint64_t round, StreamId stream);
  /// Records that a host function on the stream has thrown.
  void add_exception(StreamId stream, std::string_view context, std::string_view cause) noexcept;
  /// Records that the stream `later` has been ordered after the work that `earlier` has been given so far.
  TWINMEM_EXPORT void inherit(StreamId earlier, StreamId later);
  /// Records that the stream `later` has been ordered after the snapshot's point.
  void inherit(const Snapshot& earlier, StreamId later);
  /// Fills in the snapshot for the work that the stream has been given so far.
  void take_snapshot(StreamId stream, Snapshot& snapshot);

  /// Throws if a round that the stream depends on is wrong. Call it after a wait for the stream.
  TWINMEM_EXPORT void check(StreamId stream);
  /// Throws if a round of the snapshot is wrong. Call it after a wait for the snapshot's point.
  void check(const Snapshot& snapshot);
  /// Throws a failure that has not been thrown yet, if the program no longer has its work's object.
  TWINMEM_EXPORT void check_disowned();
  /// Records that the caller is about to throw this work's failure itself.
  TWINMEM_EXPORT void set_reported(const FallibleWork& work) noexcept;

  // Each of these three prints a failure that has not been thrown, and ends the process. The first two do
  // not while an exception is in flight, so that its handler can run; the failure then stays pending.

  /// Called when the program's object for the work has been destroyed.
  TWINMEM_EXPORT void disown(FallibleWork& work) noexcept;
  /// Called when the stream has been waited for and is being destroyed. Only work that has been disowned
  /// counts.
  void end_stream(StreamId stream) noexcept;
  /// Called when the process exits with that status, which is kept unless it is zero.
  TWINMEM_EXPORT void end_process(int status) noexcept;

 private:
  using Queued = FallibleWork::Queued;
  using Lock = std::unique_lock<Mutex<LockRank::Leaf>>;

  void add_locked(const std::shared_ptr<FallibleWork>& work, std::uint64_t round, StreamId stream);
  void drop_finished() noexcept;
  void mark_reported(const FallibleWork& work) noexcept;
  /// Returns the first work that has a wrong round for which `counts(work, queued)` holds, or null. It marks
  /// all such work as reported.
  template <class Filter>
  std::shared_ptr<FallibleWork> take_failure(const Filter& counts) noexcept;

  Mutex<LockRank::Leaf> mutex_;
  std::vector<std::shared_ptr<FallibleWork>> pending_;
  std::size_t drop_at_size_ = 16;
  std::atomic<bool> any_pending_ = false;
  bool watches_exit_ = false;
};

}  // namespace twinmem::detail
