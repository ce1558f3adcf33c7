#pragma once

#include "backend/graph_api.hpp"
#include "sim/sim_streams.hpp"

namespace twinmem::detail {

class SimGraphExec final : public GraphExec {
 public:
  SimGraphExec(SimStreams& streams, std::shared_ptr<const Capture> capture)
      : streams_(streams), capture_(std::move(capture)) {}

  void launch(NativeStream stream) override {
    streams_.faults().check(sim::Call::Launch, "a graph's launch");
    Scheduler& scheduler = streams_.scheduler();
    const auto queue = streams_.uncaptured_queue(stream, "a graph's launch");
    if (last_launch_.queue != queue) scheduler.order_after(queue, last_launch_);
    for (const Scheduler::Step& step : capture_->steps()) scheduler.push(queue, step);
    last_launch_ = scheduler.end_of(queue);
    if (capture_->runs_in_background()) streams_.run_in_background(stream, true);
  }

 private:
  SimStreams& streams_;
  std::shared_ptr<const Capture> capture_;
  Scheduler::Point last_launch_;
};

class SimCapture final : public GraphCapture {
 public:
  SimCapture(SimStreams& streams, NativeStream stream) : streams_(streams), stream_(stream) {
    streams.begin_capture(stream);
  }

  // A launch runs the steps of all streams in the order of their capture, so it needs no barriers.
  void add_barrier() override {}
  std::unique_ptr<GraphExec> end() override {
    return std::make_unique<SimGraphExec>(streams_, streams_.end_capture(stream_));
  }

 private:
  SimStreams& streams_;
  NativeStream stream_;
};

class SimGraphs final : public GraphApi {
 public:
  explicit SimGraphs(SimStreams& streams) : streams_(streams) {}

  std::unique_ptr<GraphCapture> begin_capture(NativeStream stream) override {
    return std::make_unique<SimCapture>(streams_, stream);
  }
  std::uint64_t capture_id(NativeStream stream) override { return streams_.capture_id(stream); }
  void keep_with_graph(NativeStream /*stream*/, const std::shared_ptr<void>& /*object*/) override {
    throw Error("twinmem: the sim backend has no captures outside a Graph");
  }

 private:
  SimStreams& streams_;
};

}  // namespace twinmem::detail
