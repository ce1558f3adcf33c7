#include <twinmem/graph.hpp>

#include <fmt/core.h>

#include <cstdint>
#include <exception>
#include <optional>
#include <vector>

#include "base/process.hpp"
#include "base/protection_bypass.hpp"
#include "blocks/first_launch.hpp"
#include "front/runtime.hpp"

namespace twinmem {

namespace {

/// Runs steps that must all be tried even if some fail, and keeps the first failure.
class Attempts {
 public:
  template <class Step>
  void make(const Step& step) noexcept {
    try {
      step();
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
    }
  }
  void throw_first_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::exception_ptr failure_;
};

}  // namespace

namespace detail {

/// Stands in for a graph on a backend that has no captures, by calling the work at each launch.
class CalledWork {
 public:
  explicit CalledWork(std::function<void()> work)
      : work_(std::move(work)), first_launch_(std::in_place, runtime().registry, runtime().blocks) {}

  void launch() {
    for (const auto& pin : pins_) pin->require_live("launch of a Graph");
    if (!first_launch_) return work_();
    for (const auto& [block, range] : first_launch_->run(work_)) {
      // A block that is no longer live was allocated and released in the work.
      if (is_live(block)) pins_.push_back(runtime().residency.pin(block, range));
    }
    first_launch_.reset();
  }

 private:
  std::function<void()> work_;
  std::optional<FirstLaunch> first_launch_;
  std::vector<std::unique_ptr<ResidencyPin>> pins_;
};

}  // namespace detail

struct Graph::State {
  void record(Stream stream);
  void check() const;
  void launch_on(const detail::StreamRef& stream) const;

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  int device = 0;
  std::function<void()> work;  ///< It outlives the capture only if launches may use its closure's variables.
  detail::Recording::Parts parts;
  std::unique_ptr<detail::GraphExec> executable;
  /// It replaces `parts` and `executable` on a backend with no captures.
  std::optional<detail::CalledWork> called;
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

void Graph::State::record(Stream stream) {
  detail::Streams& streams = detail::runtime().streams;
  detail::runtime().blocks.flush_released();  // The graph can then use the memory of an earlier step.
  detail::runtime().pools.before_capture();
  const std::unique_ptr<detail::GraphCapture> capture =
      detail::runtime().backend->graphs().begin_capture(stream.native());
  bool keeps_work = false;
  Attempts attempts;
  attempts.make([&] {
    detail::Recording recording(parts, *capture, streams, {.native = stream.native()}, device,
                                __builtin_frame_address(0));
    work();
    keeps_work = recording.uses_unknown_memory();
    recording.throw_if_invalidated();
    const detail::StreamRef captured = streams.resolve_capturable(stream, "making a Graph");
    for (const auto& part : parts) {
      if (part.second) part.second->before_end_of_capture(captured);
    }
  });
  attempts.make([&] { executable = capture->end(); });
  std::erase_if(parts, [](const auto& part) { return part.second == nullptr; });
  for (const auto& part : parts) attempts.make([&] { part.second->after_capture(); });
  if (!keeps_work) work = nullptr;
  attempts.throw_first_failure();
}

void Graph::State::check() const {
  Attempts attempts;  // Every bound exchange must run its check, since one that fails tells its peers.
  for (const auto& part : parts) attempts.make([&] { part.second->check(); });
  attempts.throw_first_failure();
}

void Graph::State::launch_on(const detail::StreamRef& stream) const {
  const detail::TraceSpan span(detail::runtime().timeline.get(), "graph", {}, 0, stream);
  try {
    for (const auto& part : parts) part.second->before_launch(stream);
    detail::protect_checked_blocks();
    executable->launch(stream.native);
  } catch (...) {
    for (const auto& part : parts) part.second->launch_failed();
    throw;
  }
  Attempts attempts;
  for (const auto& part : parts) attempts.make([&] { part.second->after_launch(stream); });
  attempts.throw_first_failure();
}

Graph::Graph() noexcept = default;

Graph::Graph(Stream stream, std::function<void()> work) : state_(std::make_unique<State>()) {
  if (!work) throw Error("twinmem: a Graph was given an empty function");
  detail::Runtime& runtime = detail::runtime();
  if (!runtime.backend->traits().discrete) {
    state_->called.emplace(std::move(work));
    return;
  }
  if (stream.native() == nullptr)
    throw Error("twinmem: a Graph needs a stream to record, such as an OwnedStream");
  if (reinterpret_cast<std::uintptr_t>(stream.native()) == detail::legacy_handle)
    throw Error("twinmem: a Graph cannot record CUDA's legacy default stream; use an OwnedStream");
  state_->device = runtime.streams.device_of(runtime.streams.resolve_uncaptured(stream, "making a Graph"));
  runtime.streams.note_used(state_->device);
  state_->work = std::move(work);
  state_->record(stream);
}

Graph::Graph(Graph&& other) noexcept = default;

Graph& Graph::operator=(Graph&& other) noexcept {
  Graph taken(std::move(other));
  std::swap(state_, taken.state_);
  return *this;
}

Graph::~Graph() {
  if (detail::unusable_after_fork())
    static_cast<void>(state_.release());  // NOLINT(bugprone-unused-return-value)
}

void Graph::launch(Stream stream) {
  if (!state_) throw Error("twinmem: this Graph is empty, or has been moved from");
  detail::Streams& streams = detail::runtime().streams;
  if (detail::runtime().config.check) detail::own_kernels_site = detail::known_site({});
  if (state_->called) {
    state_->called->launch();
    if (stream.native() == nullptr) streams.throw_if_work_failed({});
    return;
  }
  const detail::StreamRef on = streams.resolve_uncaptured(stream, "the launch of a Graph");
  if (on && streams.device_of(on) != state_->device) {
    throw Error(fmt::format("twinmem: a Graph of device {} was launched on a stream of device {}",
                            state_->device, streams.device_of(on)));
  }
  state_->check();
  if (on) return state_->launch_on(on);

  // The launch gets a stream of its own, since blocking copies must not wait for this graph's peers.
  const detail::CallSiteScope call_site(detail::runtime().diagnostics, {});
  streams.wait_all();
  const detail::DeviceScope scope(streams.backend().devices(), state_->device);
  const OwnedStream own;
  state_->launch_on(streams.resolve(own));
  own.wait();
  streams.throw_if_work_failed({});
}

}  // namespace twinmem
