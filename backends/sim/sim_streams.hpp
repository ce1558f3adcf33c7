#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string_view>
#include <thread>

#include "base/backend.hpp"
#include "base/locks.hpp"
#include "sim/capture.hpp"

namespace twinmem::detail {

/// A simulated driver's streams and events: which queue a handle names, and whether its work goes there or
/// into a capture. What CUDA forbids during a capture spoils it here too. Thread-safe.
class SimStreams {
 public:
  struct Event {
    Scheduler::Point point;
    std::shared_ptr<Capture> capture;  ///< if it was recorded in one
    Capture::Past past;
  };

  SimStreams(Backend& backend, Scheduler& scheduler) : backend_(backend), scheduler_(scheduler) {}

  NativeStream create(int device);
  void destroy(NativeStream stream) noexcept;
  /// Throws `Error` for a handle that names no stream.
  std::shared_ptr<Scheduler::Queue> queue(NativeStream stream);
  /// The same, for something that cannot be captured.
  std::shared_ptr<Scheduler::Queue> uncaptured_queue(NativeStream stream, std::string_view what);
  /// Its place in the queue, for a wait on the host.
  const Scheduler::Point& point_of(const Event& event);

  void submit(NativeStream stream, Scheduler::Step step);
  void record(Event& event, NativeStream stream);
  void order_after(const Event& event, NativeStream stream);
  /// It runs by itself: for ever, or through the work that it has now.
  void set_going(NativeStream stream, bool for_ever);

  bool capturing(NativeStream stream);
  /// Zero if the stream is in no capture.
  std::uint64_t capture_id(NativeStream stream);
  bool any_capture() const { return captures_ != 0; }
  void begin_capture(NativeStream stream);
  std::shared_ptr<const Capture> end_capture(NativeStream stream);

 private:
  struct State {
    std::shared_ptr<Scheduler::Queue> queue;
    std::shared_ptr<Capture> capture = {};
  };

  /// Needs the lock.
  State& state_of(NativeStream stream);

  Backend& backend_;
  Scheduler& scheduler_;
  Mutex<LockRank::Driver> mutex_;
  std::map<std::uintptr_t, State> streams_;
  std::map<std::pair<std::thread::id, int>, State> default_streams_;
  std::atomic<int> captures_ = 0;
};

}  // namespace twinmem::detail
