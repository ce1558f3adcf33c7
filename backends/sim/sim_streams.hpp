#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string_view>
#include <thread>

#include "backend/stream_api.hpp"
#include "sim/capture.hpp"
#include "sim/sim_devices.hpp"

namespace twinmem::detail {

struct SimEvent {
  Scheduler::Point point;
  std::shared_ptr<Capture> capture;  ///< It is null unless the event was recorded in a capture.
  Capture::Past past;
};

/// Knows which queue each simulated stream's handle names, and sends the stream's work there or into a
/// capture. Whatever CUDA forbids during a capture invalidates the capture here too.
class SimStreams final : public StreamApi {
 public:
  SimStreams(SimDevices& devices, std::uint64_t seed) : devices_(devices), scheduler_(seed) {}

  NativeStream create(int device) override;
  void destroy(NativeStream stream) noexcept override;
  StreamId id_of(NativeStream stream) override;
  int device_of(NativeStream stream) override;
  bool is_capturing(NativeStream stream) override;
  bool is_idle(NativeStream stream) override;
  void synchronize(NativeStream stream) override;
  void synchronize_device(int device) override;
  void enqueue(NativeStream stream, std::function<void()> host_work) override;
  void enqueue_by_reference(NativeStream stream, const std::function<void()>& host_work) override;

  Faults& faults() { return devices_.faults(); }
  Scheduler& scheduler() { return scheduler_; }

  /// Returns the stream's queue for `operation`, which cannot be captured. Throws `Error` if the stream is
  /// being captured, or if the handle names no stream.
  std::shared_ptr<Scheduler::Queue> uncaptured_queue(NativeStream stream, std::string_view operation);
  /// Returns the event's point for a wait on the host. Throws `Error` if the event was recorded in a capture.
  const Scheduler::Point& point_of(const SimEvent& event);

  void submit(NativeStream stream, Scheduler::Step step);
  void record(SimEvent& event, NativeStream stream);
  void make_wait(const SimEvent& event, NativeStream stream);
  /// Makes a thread run the work that the stream has now and, with `for_ever`, all its later work too.
  void run_in_background(NativeStream stream, bool for_ever);
  /// Makes the background threads stop at exit, before the objects that their work uses are destroyed.
  void stop_background_work_at_exit();

  /// Returns 0 if the stream is in no capture.
  std::uint64_t capture_id(NativeStream stream);
  void begin_capture(NativeStream stream);
  std::shared_ptr<const Capture> end_capture(NativeStream stream);

 private:
  struct State {
    std::shared_ptr<Scheduler::Queue> queue;
    std::shared_ptr<Capture> capture = {};
  };

  /// The caller must hold the lock.
  State& state_of(NativeStream stream);
  void follow_default_streams(NativeStream stream, const State& state);

  SimDevices& devices_;
  Scheduler scheduler_;
  Mutex<LockRank::Driver> mutex_;
  std::map<std::uintptr_t, State> streams_;
  std::map<std::pair<std::thread::id, int>, State> default_streams_;
  std::atomic<int> captures_ = 0;
};

}  // namespace twinmem::detail
