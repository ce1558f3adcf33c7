#include "sim/sim_streams.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include <twinmem/error.hpp>

#include "base/process.hpp"
#include "base/sizes.hpp"

namespace twinmem::detail {
namespace {

constexpr std::uintptr_t first_handle = 0x1000;

[[noreturn]] void invalidate(Capture& capture, std::string_view operation) {
  const std::string reason = fmt::format("{} is not allowed in a capture", operation);
  capture.invalidate(reason);
  throw Error("twinmem: sim: " + reason);
}

}  // namespace

// As on CUDA, a destroyed stream's handle goes to the next new one.
NativeStream SimStreams::create(int device) {
  const std::scoped_lock lock(mutex_);
  std::uintptr_t handle = first_handle;
  for (auto next = streams_.begin(); next != streams_.end() && next->first == handle; ++next) ++handle;
  streams_.emplace(handle, State{scheduler_.create_queue(device)});
  return reinterpret_cast<NativeStream>(handle);  // NOLINT(performance-no-int-to-ptr)
}

void SimStreams::destroy(NativeStream stream) noexcept {
  const std::scoped_lock lock(mutex_);
  streams_.erase(address_of(stream));
}

SimStreams::State& SimStreams::state_of(NativeStream stream) {
  const std::uintptr_t handle = address_of(stream);
  if (handle == legacy_handle || handle == per_thread_handle) {
    const std::thread::id thread = handle == legacy_handle ? std::thread::id() : std::this_thread::get_id();
    State& found = default_streams_[{thread, devices_.current()}];
    if (!found.queue) found.queue = scheduler_.create_queue(devices_.current());
    return found;
  }
  const auto found = streams_.find(handle);
  if (found == streams_.end()) {
    throw Error(fmt::format("twinmem: sim: {} is not a live stream; on sim, streams come from OwnedStream",
                            static_cast<void*>(stream)));
  }
  return found->second;
}

StreamId SimStreams::id_of(NativeStream stream) {
  return uncaptured_queue(stream, "asking for a stream's id")->id();
}

int SimStreams::device_of(NativeStream stream) {
  const std::scoped_lock lock(mutex_);
  return state_of(stream).queue->device();
}

bool SimStreams::is_idle(NativeStream stream) {
  return scheduler_.passed(scheduler_.end_of(uncaptured_queue(stream, "a query of a stream")));
}

void SimStreams::synchronize(NativeStream stream) {
  faults().check(sim::Call::Wait, "a wait for a stream");
  scheduler_.wait(scheduler_.end_of(uncaptured_queue(stream, "a wait for a stream")));
}

void SimStreams::synchronize_device(int device) {
  faults().check(sim::Call::WaitForDevice, "a wait for the device");
  scheduler_.wait_device(device);
}

void SimStreams::enqueue(NativeStream stream, std::function<void()> host_work) {
  faults().check(sim::Call::Launch, "a launch");
  submit(stream, {[work = std::move(host_work)] {
           Faults::in_host_function = true;
           work();
           Faults::in_host_function = false;
         }});
}

void SimStreams::enqueue_by_reference(NativeStream stream, const std::function<void()>& host_work) {
  enqueue(stream, [&host_work] { host_work(); });
}

void SimStreams::stop_background_work_at_exit() {
  static Scheduler* const scheduler = &scheduler_;
  [[maybe_unused]] static const int registered = std::atexit([] {
    if (!unusable_after_fork()) scheduler->stop();
  });
}

std::shared_ptr<Scheduler::Queue> SimStreams::uncaptured_queue(NativeStream stream,
                                                               std::string_view operation) {
  const std::scoped_lock lock(mutex_);
  const State& state = state_of(stream);
  if (state.capture) invalidate(*state.capture, operation);
  return state.queue;
}

const Scheduler::Point& SimStreams::point_of(const SimEvent& event) {
  if (!event.capture) return event.point;
  const std::scoped_lock lock(mutex_);
  invalidate(*event.capture, "the host's wait for an event");
}

void SimStreams::submit(NativeStream stream, Scheduler::Step step) {
  const std::scoped_lock lock(mutex_);
  const State& state = state_of(stream);
  if (state.capture) return state.capture->add(state.queue->id(), std::move(step));
  follow_default_streams(stream, state);
  scheduler_.push(state.queue, std::move(step));
}

/// As on CUDA, the legacy default stream and the per-thread default streams wait for each other.
void SimStreams::follow_default_streams(NativeStream stream, const State& state) {
  const bool is_legacy = address_of(stream) == legacy_handle;
  if (!is_legacy && address_of(stream) != per_thread_handle) return;
  for (const auto& [key, other] : default_streams_) {
    const auto& [thread, device] = key;
    const bool other_is_legacy = thread == std::thread::id();
    if (device == state.queue->device() && other_is_legacy != is_legacy)
      scheduler_.order_after(state.queue, scheduler_.end_of(other.queue));
  }
}

void SimStreams::record(SimEvent& event, NativeStream stream) {
  const std::scoped_lock lock(mutex_);
  const State& state = state_of(stream);
  if (!state.capture) follow_default_streams(stream, state);
  event = state.capture ? SimEvent{{}, state.capture, state.capture->past_of(state.queue->id())}
                        : SimEvent{scheduler_.end_of(state.queue), {}, {}};
}

void SimStreams::make_wait(const SimEvent& event, NativeStream stream) {
  const std::scoped_lock lock(mutex_);
  State& state = state_of(stream);
  if (state.capture && state.capture != event.capture) invalidate(*state.capture, "a wait for outside work");
  if (!event.capture) return scheduler_.order_after(state.queue, event.point);
  if (!event.capture->open()) throw Error("twinmem: sim: the event belongs to a capture that has ended");
  event.capture->follow(state.queue->id(), event.past);
  state.capture = event.capture;
}

void SimStreams::run_in_background(NativeStream stream, bool for_ever) {
  stop_background_work_at_exit();
  const std::scoped_lock lock(mutex_);
  const State& state = state_of(stream);
  if (state.capture) return state.capture->set_runs_in_background();
  scheduler_.run_in_background(for_ever ? Scheduler::Point{state.queue, Scheduler::for_ever}
                                        : scheduler_.end_of(state.queue));
}

bool SimStreams::is_capturing(NativeStream stream) {
  if (captures_ == 0) return false;
  const std::scoped_lock lock(mutex_);
  return state_of(stream).capture != nullptr;
}

std::uint64_t SimStreams::capture_id(NativeStream stream) {
  const std::scoped_lock lock(mutex_);
  const State& state = state_of(stream);
  return state.capture ? state.capture->id() : 0;
}

void SimStreams::begin_capture(NativeStream stream) {
  const std::scoped_lock lock(mutex_);
  State& state = state_of(stream);
  if (state.capture) invalidate(*state.capture, "another capture");
  state.capture = std::make_shared<Capture>(state.queue->id());
  ++captures_;
}

std::shared_ptr<const Capture> SimStreams::end_capture(NativeStream stream) {
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Capture> capture = state_of(stream).capture;
  const auto leave = [&](auto& streams) {
    for (auto& [handle, state] : streams) {
      if (state.capture == capture) state.capture.reset();
    }
  };
  leave(streams_);
  leave(default_streams_);
  --captures_;
  if (const std::optional<std::string> failure = capture->end())
    throw Error(fmt::format("twinmem: sim: the capture failed: {}", *failure));
  return capture;
}

}  // namespace twinmem::detail
