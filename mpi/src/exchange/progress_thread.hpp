#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <string_view>
#include <thread>

#include "exchange/stream_progress.hpp"

namespace twinmem::mpi::detail {

/// The process has one progress thread, which polls every exchange that has a `StreamDriver` and a round in
/// flight. It sleeps while no round is queued, and idle exchanges cost it nothing. An exchange in a graph
/// that the program has captured itself is polled until it is destroyed, since its launches cannot be
/// counted. Once it has started it makes no CUDA call, so nothing that blocks the device can block it. This
/// class is thread-safe.
class ProgressThread {
 public:
  static ProgressThread& instance() noexcept;

  /// Adds an exchange, and starts the thread if that exchange needs polling. The thread makes `device`
  /// current, since its MPI calls also advance the program's own messages, and a GPU-aware MPI needs a
  /// context for those.
  void add(StreamProgress& exchange, int device);
  void remove(StreamProgress& exchange) noexcept;

  /// Calls `change` with the exchange under the lock, and then polls the exchange.
  template <class Change>
  void change(StreamProgress& exchange, const Change& change) noexcept {
    const std::unique_lock lock = lock_ahead_of_thread();
    change(exchange);
    const Polling needed = exchange.poll(Clock::now()).needed;
    if (needed != Polling::Never) activate(exchange), wake(needed);
  }
  /// Announces that a round has been queued. This usually costs three atomic operations.
  void notify(StreamProgress& exchange) noexcept;

  /// Polls every exchange that has a round in flight, on the calling thread.
  static void poll() noexcept;
  /// Returns true if a stream may be waiting for a peer. With `or_in_programs_graph`, that includes any
  /// exchange in a graph that the program has captured itself.
  bool any_stream_may_wait(bool or_in_programs_graph) noexcept;

 private:
  /// The thread holds the lock almost all the time while it spins, so other threads ask it to stand back.
  std::unique_lock<std::mutex> lock_ahead_of_thread();
  void activate(StreamProgress& exchange) noexcept;
  void wake(Polling needed) noexcept;
  /// Polls an active exchange, and makes it idle if it has needed nothing for a while.
  StreamProgress::Activity poll_one(StreamProgress& exchange, Clock::time_point now) noexcept;
  /// With `gives_way`, the pass ends early if another thread wants the lock, and then asks for another pass
  /// at once.
  StreamProgress::Activity poll_active(Clock::time_point now, bool gives_way = false) noexcept;
  void run();
  void sleep(Polling needed, Clock::duration quiet_time, std::uint64_t wakes_seen);
  void stop_thread() noexcept;

  /// Calls `change` with every exchange and a failure that gives `reason`.
  template <class Change>
  void change_all(std::string_view reason, const Change& change) noexcept;
  void finish_queued_rounds(std::string_view reason) noexcept;
  void end_with_process(int status) noexcept;

  /// This lock guards the two lists and their exchanges. The core is not called under it, except to warn.
  std::mutex mutex_;
  std::atomic<int> lock_requests_ = 0;
  std::list<StreamProgress*> active_;  // These have needed a poll in the last few milliseconds.
  std::list<StreamProgress*> idle_;
  bool has_exit_handlers_ = false;
  std::thread thread_;
  std::atomic<bool> stopping_ = false;

  std::mutex sleep_mutex_;
  std::condition_variable woken_;
  std::atomic<std::uint64_t> wakes_ = 0;
  std::atomic<bool> sleeping_ = false;
  // The thread polls this often unless it is woken.
  std::atomic<Polling> polling_while_asleep_ = Polling::Never;
};

}  // namespace twinmem::mpi::detail
