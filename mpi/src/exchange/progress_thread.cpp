#include "exchange/progress_thread.hpp"

#include <algorithm>
#include <cstdlib>
#include <future>
#include <utility>

#include <twinmem/device.hpp>

#include "comm/never_destroyed.hpp"

#include "comm/internal_mpi_scope.hpp"

namespace twinmem::mpi::detail {
namespace {

/// After it has moved data, the thread spins for this long, since waking it takes longer than a small
/// exchange.
constexpr std::chrono::milliseconds spin_time{2};
/// A yield takes as long as many polls.
constexpr unsigned polls_between_yields = 32;
/// After spinning, the thread sleeps between polls for this fraction of the time that it has waited so far.
constexpr int sleeps_in_a_wait = 32;
constexpr std::chrono::milliseconds longest_sleep{1};
/// This is the interval of `Polling::Sometimes`.
constexpr std::chrono::milliseconds time_between_rare_polls{5};
/// The thread keeps that interval for this long after a round was last queued. A round that needs no more
/// than that interval then costs its caller no system call to wake the thread.
constexpr std::chrono::seconds rare_polling_time{1};

}  // namespace

ProgressThread& ProgressThread::instance() noexcept { return never_destroyed<ProgressThread>(); }

std::unique_lock<std::mutex> ProgressThread::lock_ahead_of_thread() {
  ++lock_requests_;
  std::unique_lock lock(mutex_);
  --lock_requests_;
  return lock;
}

void ProgressThread::add(StreamProgress& exchange, int device) {
  const std::unique_lock lock = lock_ahead_of_thread();
  if (!has_exit_handlers_) {
    at_mpi_finalize(FinalizeStep::EndBoundExchanges,
                    []() noexcept { instance().finish_queued_rounds("MPI_Finalize was called"); });
    if (on_exit([](int status, void*) { instance().end_with_process(status); }, nullptr) != 0)
      throw std::bad_alloc();
    has_exit_handlers_ = true;
  }
  if (exchange.polling() != Polling::Never && !thread_.joinable()) {
    // Setting the device may block behind a waiting stream, so it must be over before any round is queued.
    std::packaged_task<void()> set_up([device] { set_device(device); });
    std::future<void> ready = set_up.get_future();
    thread_ = std::thread([this, first = std::move(set_up)]() mutable {
      const InternalMpiScope internal_calls;
      first();
      run();
    });
    ready.get();
  }
  exchange.place_ = idle_.insert(idle_.end(), &exchange);
}

void ProgressThread::remove(StreamProgress& exchange) noexcept {
  const std::unique_lock lock = lock_ahead_of_thread();
  (exchange.is_active_ ? active_ : idle_).erase(exchange.place_);
}

void ProgressThread::activate(StreamProgress& exchange) noexcept {
  if (!exchange.is_active_.exchange(true)) active_.splice(active_.end(), idle_, exchange.place_);
}

void ProgressThread::notify(StreamProgress& exchange) noexcept {
  if (!exchange.is_active_) {
    const std::unique_lock lock = lock_ahead_of_thread();
    activate(exchange);
  }
  wake(exchange.polling());
}

void ProgressThread::wake(Polling needed) noexcept {
  if (needed == Polling::Never) return;
  ++wakes_;
  if (!sleeping_ || needed <= polling_while_asleep_) return;
  const std::scoped_lock lock(sleep_mutex_);
  woken_.notify_one();
}

void ProgressThread::poll() noexcept {
  if (in_forked_child()) return;
  const std::unique_lock lock = instance().lock_ahead_of_thread();
  instance().poll_active(Clock::now());
}

bool ProgressThread::any_stream_may_wait(bool or_in_programs_graph) noexcept {
  const std::unique_lock lock = lock_ahead_of_thread();
  const Clock::time_point now = Clock::now();
  for (auto next = active_.begin(); next != active_.end();) {
    StreamProgress& exchange = **next++;
    poll_one(exchange, now);
    if (exchange.has_round_in_flight() ||
        (or_in_programs_graph && exchange.is_in_programs_graph() && !exchange.has_ended()))
      return true;
  }
  return false;
}

StreamProgress::Activity ProgressThread::poll_one(StreamProgress& exchange, Clock::time_point now) noexcept {
  const StreamProgress::Activity activity = exchange.poll(now);
  if (activity.needed != Polling::Never || activity.moved_data) exchange.last_needed_ = now;
  if (now - exchange.last_needed_ < spin_time) return activity;
  // `notify` counts its round before it reads this flag, so either it or this check sees the other.
  exchange.is_active_ = false;
  if (exchange.needs_poll()) {
    exchange.is_active_ = true;
  } else {
    idle_.splice(idle_.end(), active_, exchange.place_);
  }
  return activity;
}

StreamProgress::Activity ProgressThread::poll_active(Clock::time_point now, bool gives_way) noexcept {
  StreamProgress::Activity all;
  for (auto next = active_.begin(); next != active_.end();) {
    const StreamProgress::Activity one = poll_one(**next++, now);
    all = {std::max(all.needed, one.needed), all.moved_data || one.moved_data};
    if (gives_way && lock_requests_ != 0 && next != active_.end()) {
      active_.splice(active_.end(), active_, active_.begin(), next);  // The next pass begins with the rest.
      return {Polling::Continuously, true};
    }
  }
  return all;
}

void ProgressThread::run() {
  Clock::time_point last_moved;
  Clock::time_point last_woken;
  std::uint64_t wakes_before = 0;
  unsigned polls = 0;
  for (Polling needed = Polling::Never;;) {
    const std::uint64_t wakes_seen = wakes_;
    if (stopping_) return;
    while (lock_requests_ != 0) std::this_thread::yield();
    std::unique_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    const StreamProgress::Activity activity = poll_active(now, true);
    lock.unlock();
    if (activity.moved_data || (activity.needed == Polling::Continuously && needed != Polling::Continuously))
      last_moved = now;
    needed = activity.needed;
    if (std::exchange(wakes_before, wakes_seen) != wakes_seen) last_woken = now;
    if (now - last_moved >= spin_time) {
      const Polling least = now - last_woken < rare_polling_time ? Polling::Sometimes : Polling::Never;
      sleep(std::max(needed, least), now - last_moved, wakes_seen);
    } else if (++polls % polls_between_yields == 0) {
      std::this_thread::yield();
    }
  }
}

void ProgressThread::sleep(Polling needed, Clock::duration quiet_time, std::uint64_t wakes_seen) {
  const auto is_woken = [&] { return wakes_ != wakes_seen; };
  std::unique_lock lock(sleep_mutex_);
  polling_while_asleep_ = std::min(needed, Polling::Sometimes);
  sleeping_ = true;
  if (needed == Polling::Never) {
    woken_.wait(lock, is_woken);
  } else if (needed == Polling::Sometimes) {
    woken_.wait_for(lock, time_between_rare_polls, is_woken);
  } else {
    woken_.wait_for(lock, std::min<Clock::duration>(quiet_time / sleeps_in_a_wait, longest_sleep), is_woken);
  }
  sleeping_ = false;
}

void ProgressThread::stop_thread() noexcept {
  stopping_ = true;
  wake(Polling::Continuously);
  if (thread_.joinable()) thread_.join();
}

template <class Change>
void ProgressThread::change_all(std::string_view reason, const Change& change) noexcept {
  const std::unique_lock lock = lock_ahead_of_thread();
  while (!idle_.empty()) activate(*idle_.front());
  for (StreamProgress* exchange : active_) change(*exchange, Failure::of(exchange->rank(), reason));
  wake(poll_active(Clock::now()).needed);
}

void ProgressThread::finish_queued_rounds(std::string_view reason) noexcept {
  // Peers that wait for a round which this rank has not queued must learn of that before this rank waits.
  change_all(reason, [](StreamProgress& exchange, const Failure& cause) {
    if (!exchange.is_in_programs_graph()) exchange.stop(cause);
  });
  if (!or_warn(reason, [] { runtime().streams.wait_all(); }))
    change_all(reason, std::mem_fn(&StreamProgress::abort));
  change_all(reason, std::mem_fn(&StreamProgress::stop));
  while (any_stream_may_wait(true)) std::this_thread::sleep_for(longest_sleep);
  stop_thread();
}

void ProgressThread::end_with_process(int status) noexcept {
  if (in_forked_child()) return;
  constexpr std::string_view reason = "the process has exited";
  // A static object's destructor may still call `MPI_Finalize`. A process that is failing waits for nobody.
  if (status == 0 && mpi_running()) finish_queued_rounds(reason);
  stop_thread();
  change_all(reason, std::mem_fn(&StreamProgress::stop));
  change_all(reason, std::mem_fn(&StreamProgress::abort));
  runtime().streams.failures().end_process(status);
}

}  // namespace twinmem::mpi::detail
