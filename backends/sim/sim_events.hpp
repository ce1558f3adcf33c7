#pragma once

#include "backend/profiler_api.hpp"
#include "sim/sim_streams.hpp"

namespace twinmem::detail {

class SimEvents final : public EventApi {
 public:
  explicit SimEvents(SimStreams& streams) : streams_(streams) {}

  NativeEvent create(int /*device*/) override { return reinterpret_cast<NativeEvent>(new SimEvent); }
  void destroy(NativeEvent event) noexcept override { delete &simulated(event); }
  void record(NativeEvent event, NativeStream stream) override {
    streams_.faults().check(sim::Call::Event, "an event record");
    streams_.record(simulated(event), stream);
  }
  bool query(NativeEvent event) override {
    streams_.stop_background_work_at_exit();
    return streams_.scheduler().query(point_of(event));
  }
  bool poll(NativeEvent event) override { return streams_.scheduler().poll(point_of(event)); }
  void synchronize(NativeEvent event) override {
    streams_.faults().check(sim::Call::Wait, "a wait for an event");
    streams_.scheduler().wait(point_of(event));
  }
  void make_wait(NativeEvent event, NativeStream stream) override {
    streams_.faults().check(sim::Call::Event, "a stream's wait for an event");
    streams_.make_wait(simulated(event), stream);
  }

 private:
  static SimEvent& simulated(NativeEvent event) { return *reinterpret_cast<SimEvent*>(event); }
  const Scheduler::Point& point_of(NativeEvent event) { return streams_.point_of(simulated(event)); }

  SimStreams& streams_;
};

/// Provides timed events.
class SimProfiler final : public ProfilerApi {
 public:
  explicit SimProfiler(SimStreams& streams) : streams_(streams) {}

  std::unique_ptr<Timestamp> record_timestamp(NativeStream stream) override {
    const auto passed = std::make_shared<std::atomic<Clock::time_point>>();
    auto timestamp = std::make_unique<SimTimestamp>(passed);
    streams_.scheduler().submit(streams_.uncaptured_queue(stream, "timing"),
                                [passed] { *passed = Clock::now(); });
    return timestamp;
  }

 private:
  class SimTimestamp final : public Timestamp {
   public:
    explicit SimTimestamp(std::shared_ptr<std::atomic<Clock::time_point>> passed)
        : passed_(std::move(passed)) {}

    std::optional<Clock::time_point> time() const override {
      const Clock::time_point passed = *passed_;
      return passed == Clock::time_point() ? std::nullopt : std::optional(passed);
    }

   private:
    std::shared_ptr<std::atomic<Clock::time_point>> passed_;
  };

  SimStreams& streams_;
};

}  // namespace twinmem::detail
