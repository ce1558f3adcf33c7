#include "exchange/attendant.hpp"

#include <algorithm>
#include <cstdlib>
#include <future>

#include <twinmem/device.hpp>

namespace twinmem::mpi::detail {
namespace {

/// After serving, the thread spins for this long: waking it takes longer than a small exchange.
constexpr std::chrono::milliseconds spin_time{2};
/// A yield takes as long as many looks at the flags.
constexpr unsigned looks_between_yields = 32;
/// Then it naps, for a small share of the time that it has waited so far.
constexpr int naps_in_a_wait = 32;
constexpr std::chrono::milliseconds longest_nap{1};
constexpr std::chrono::milliseconds time_between_looks{5};

}  // namespace

Attendant& Attendant::instance() {
  static auto* const attendant = new Attendant;
  return *attendant;
}

Attendant::Attendant() {
  at_mpi_finalize(FinalizeStep::EndBoundExchanges, []() noexcept { instance().end_with_mpi(); });
  if (on_exit([](int status, void*) { instance().end_with_process(status); }, nullptr) != 0)
    throw std::bad_alloc();
}

std::unique_lock<std::mutex> Attendant::visit() {
  ++visitors_;
  std::unique_lock lock(mutex_);
  --visitors_;
  return lock;
}

void Attendant::add(std::shared_ptr<Circuit> circuit) {
  const std::unique_lock lock = visit();
  circuits_.push_back(std::move(circuit));
}

void Attendant::start_thread(int device) {
  const std::unique_lock lock = visit();
  if (thread_.joinable()) return;
  // Setting the device may block behind a waiting stream, so it is over before any round is queued.
  std::packaged_task<void()> set_up([device] { set_device(device); });
  std::future<void> ready = set_up.get_future();
  thread_ = std::thread([this, first = std::move(set_up)]() mutable {
    first();
    run();
  });
  ready.get();
}

void Attendant::poll() noexcept {
  if (in_forked_child()) return;
  const std::unique_lock lock = instance().visit();
  instance().attend_all(Clock::now());
}

void Attendant::wake(Care needed) noexcept {
  if (needed == Care::None) return;
  ++calls_;
  if (!resting_ || needed <= care_in_rest_) return;
  const std::scoped_lock lock(rest_mutex_);
  woken_.notify_one();
}

Circuit::Activity Attendant::attend_all(Clock::time_point now) {
  Circuit::Activity all;
  for (const auto& circuit : circuits_) {
    const Circuit::Activity one = circuit->attend(now);
    all = {std::max(all.needed, one.needed), all.served || one.served};
  }
  return all;
}

void Attendant::run() {
  Clock::time_point last_served;
  unsigned looks = 0;
  for (Care needed = Care::None;;) {
    const std::uint64_t calls_seen = calls_;
    if (stopping_) return;
    while (visitors_ != 0) std::this_thread::yield();
    std::unique_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    const Circuit::Activity activity = attend_all(now);
    lock.unlock();
    if (activity.served || (activity.needed == Care::Serve && needed != Care::Serve)) last_served = now;
    needed = activity.needed;
    if (now - last_served >= spin_time) {
      rest(needed, now - last_served, calls_seen);
    } else if (++looks % looks_between_yields == 0) {
      std::this_thread::yield();
    }
  }
}

void Attendant::rest(Care needed, Clock::duration quiet, std::uint64_t calls_seen) {
  const auto called = [&] { return calls_ != calls_seen; };
  std::unique_lock lock(rest_mutex_);
  care_in_rest_ = std::min(needed, Care::Watch);
  resting_ = true;
  if (needed == Care::None) {
    woken_.wait(lock, called);
  } else if (needed == Care::Watch) {
    woken_.wait_for(lock, time_between_looks, called);
  } else {
    woken_.wait_for(lock, std::min<Clock::duration>(quiet / naps_in_a_wait, longest_nap), called);
  }
  resting_ = false;
}

void Attendant::reap(Patience patience) noexcept {
  if (in_graph()) return;
  const auto is_done = [](const auto& circuit) { return circuit->disowned() && circuit->ended(); };
  std::list<std::shared_ptr<Circuit>> done;
  {
    const std::unique_lock lock = visit();
    attend_all(Clock::now());
    if (patience == Patience::None && !std::ranges::all_of(circuits_, &Circuit::settled)) return;
    for (auto next = circuits_.begin(); next != circuits_.end();) {
      if (const auto circuit = next++; is_done(*circuit)) done.splice(done.end(), circuits_, circuit);
    }
  }
  if (done.empty()) return;
  if (or_warn("destroying a bound exchange", [] { wait_for({}); }))
    done.remove_if(std::mem_fn(&Circuit::detach));
  const std::unique_lock lock = visit();
  circuits_.splice(circuits_.end(), done);
}

void Attendant::close_all(std::string_view reason) noexcept {
  const std::unique_lock lock = visit();
  for (const auto& circuit : circuits_) circuit->close(Failure::of(circuit->rank(), reason));
  attend_all(Clock::now());
}

void Attendant::halt_all(std::string_view reason) noexcept {
  const std::unique_lock lock = visit();
  for (const auto& circuit : circuits_) circuit->halt(Failure::of(circuit->rank(), reason));
}

void Attendant::stop_thread() noexcept {
  stopping_ = true;
  wake(Care::Serve);
  if (thread_.joinable()) thread_.join();
}

void Attendant::finish_queued_rounds(std::string_view reason) noexcept {
  {
    // Peers that wait for a round which this rank has not queued must hear of it before this rank waits.
    const std::unique_lock lock = visit();
    for (const auto& circuit : circuits_) {
      if (!circuit->uncounted()) circuit->close(Failure::of(circuit->rank(), reason));
    }
    wake(attend_all(Clock::now()).needed);
  }
  if (!or_warn(reason, [] { wait_for({}); })) halt_all(reason);
  close_all(reason);
  const auto all_ended = [&] {
    const std::unique_lock lock = visit();
    return std::ranges::all_of(circuits_, &Circuit::ended);
  };
  while (!all_ended()) std::this_thread::sleep_for(longest_nap);
  stop_thread();
}

void Attendant::end_with_mpi() noexcept {
  finish_queued_rounds("MPI_Finalize was called");
  reap(Patience::None);
}

void Attendant::end_with_process(int status) noexcept {
  if (in_forked_child()) return;
  constexpr std::string_view reason = "the process has exited";
  // A static object's destructor may still call MPI_Finalize. A process that is failing waits for nobody.
  if (status == 0 && mpi_running()) finish_queued_rounds(reason);
  stop_thread();
  close_all(reason);
  halt_all(reason);
  fail_exit_if_unreported(status);
}

}  // namespace twinmem::mpi::detail
