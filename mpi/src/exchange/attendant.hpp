#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "exchange/circuit.hpp"

namespace twinmem::mpi::detail {

/// The process's one thread for bound exchanges, and the list of their circuits. It moves the messages of
/// peers behind MPI, and lets a stream go on when its peer has failed or is overdue. Once it has
/// started it makes no CUDA call, so nothing that blocks the device can block it. It sleeps while no round is
/// queued. Thread-safe.
///
/// Freeing a circuit does call CUDA, so that is left to users' threads, in `reap`.
class Attendant {
 public:
  /// It is never destroyed.
  static Attendant& instance();

  /// Keeps the circuit until it has been disowned and reaped.
  void add(std::shared_ptr<Circuit> circuit);
  /// For a circuit that needs any care. The thread makes that device current, since its MPI calls also
  /// advance the program's own messages, and a GPU-aware MPI needs a context for those.
  void start_thread(int device);
  /// Attends to every circuit now, on the calling thread.
  static void poll() noexcept;

  /// Calls one of the circuit's methods that need this lock, and sees to what follows from it.
  template <class Change>
  void change(Circuit& circuit, const Change& change) noexcept {
    const std::unique_lock lock = visit();
    change(circuit);
    wake(circuit.attend(Circuit::Clock::now()).needed);
  }

  /// A round has been queued on a circuit that needs this much care. Unless the thread must be woken it costs
  /// two atomic operations.
  void wake(Care needed) noexcept;

  enum class Patience : std::uint8_t { None, ForPeers };
  /// Frees the circuits that are disowned and have ended. That waits for the device, so with no patience it
  /// is put off while any stream may wait for a peer.
  void reap(Patience patience) noexcept;

 private:
  using Clock = Circuit::Clock;

  Attendant();
  /// Takes the lock ahead of the thread, which would otherwise keep it while it spins.
  std::unique_lock<std::mutex> visit();
  void run();
  Circuit::Activity attend_all(Clock::time_point now);
  void rest(Care needed, Clock::duration quiet, std::uint64_t calls_seen);
  void stop_thread() noexcept;
  void close_all(std::string_view reason) noexcept;
  void halt_all(std::string_view reason) noexcept;
  void end_with_mpi() noexcept;
  void end_with_process(int status) noexcept;
  void finish_queued_rounds(std::string_view reason) noexcept;

  /// Over the list and its circuits. twinmem's core is not called under it, but for warnings.
  std::mutex mutex_;
  std::atomic<int> visitors_ = 0;
  std::list<std::shared_ptr<Circuit>> circuits_;
  std::thread thread_;
  std::atomic<bool> stopping_ = false;

  std::mutex rest_mutex_;
  std::condition_variable woken_;
  std::atomic<std::uint64_t> calls_ = 0;  // of `wake`
  std::atomic<bool> resting_ = false;
  std::atomic<Care> care_in_rest_ = Care::None;  // what it gives without being woken
};

}  // namespace twinmem::mpi::detail
