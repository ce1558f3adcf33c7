#include <twinmem/event.hpp>

#include <algorithm>
#include <unordered_set>

#include "base/protection_bypass.hpp"
#include "front/runtime.hpp"

namespace twinmem {

struct Event::State {
  void record(const detail::StreamRef& stream) {
    detail::Streams& streams = detail::runtime().streams;
    if (stream.captured) return captured.record(streams, stream);
    point.record(streams, stream);
    captured = {};
    streams.failures().take_snapshot(stream ? stream.id : detail::any_stream, depends_on);
  }

  bool is_captured() const { return !captured.is_passed(); }

  /// Makes `later`, which is not being captured, wait for the event.
  void order(Stream later) const {
    detail::Streams& streams = detail::runtime().streams;
    detail::SyncPoint(point).make_wait({.native = later.native()});
    if (!depends_on.rounds.empty()) streams.failures().inherit(depends_on, streams.resolve(later).id);
  }

  void require_uncaptured(std::string_view operation) const {
    detail::Recording::refuse(operation);
    if (is_captured())
      throw Error(fmt::format("twinmem: {}: it was recorded in a capture; record it again", operation));
  }

  void throw_if_work_failed() const {
    detail::protect_checked_blocks();
    if (depends_on.stream != detail::no_stream) detail::runtime().streams.failures().check(depends_on);
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  /// This is the latest record outside a capture. Threads may ask about it at once, so each uses a copy.
  detail::SyncPoint point;
  detail::StreamFailures::Snapshot depends_on;
  /// This is a later record in a capture. A `Graph` clears it at the end of its capture.
  detail::SyncPoint captured;
  bool replaced = false;  ///< The program has assigned another event to this state's `Event`.
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

/// Holds the events that one graph records, and those from outside that it waits for.
class Event::InGraph final : public detail::GraphPart {
 public:
  static InGraph& of(detail::Recording& recording) {
    static constexpr char key = 0;
    return recording.part<InGraph>(&key);
  }

  void record(const std::shared_ptr<State>& event, detail::Recording& recording) {
    recorded_.insert(event);
    event->captured = recording.streams().record_current();
  }
  void await(const std::shared_ptr<State>& event) { awaited_.insert(event); }

  void after_capture() override {
    for (const auto& event : recorded_) event->captured = {};
    // Events that only the graph still holds were local to its work, and only forked and joined its streams.
    std::erase_if(recorded_, [](const auto& event) { return event.use_count() == 1; });
  }
  void check() override {
    const auto replaced = [](const auto& event) { return event->replaced; };
    if (std::ranges::any_of(recorded_, replaced) || std::ranges::any_of(awaited_, replaced)) {
      throw Error(
          "twinmem: launch of a Graph: an Event that it uses has been assigned another; make the graph "
          "again");
    }
    for (const auto& event : awaited_) event->require_uncaptured("launch of a Graph that waits for an Event");
  }
  // The whole launch waits, since a graph's node could wait only for an event that is fixed when it is made.
  void before_launch(const detail::StreamRef& stream) override {
    for (const auto& event : awaited_) event->order(stream.native);
  }
  void after_launch(const detail::StreamRef& stream) override {
    if (recorded_.empty()) return;
    detail::SyncPoint end;
    end.record(detail::runtime().streams, stream);
    for (const auto& event : recorded_) {
      event->point = end;
      detail::runtime().streams.failures().take_snapshot(stream.id, event->depends_on);
      event->captured = {};
    }
  }

 private:
  std::unordered_set<std::shared_ptr<State>> recorded_;
  std::unordered_set<std::shared_ptr<State>> awaited_;
};

Event::Event() : state_(std::make_shared<State>()) {}

Event& Event::operator=(Event&& other) noexcept {
  if (this == &other) return *this;
  if (state_) state_->replaced = true;
  state_ = std::move(other.state_);
  return *this;
}

Event::State& Event::state() const {
  if (!state_) throw Error("twinmem: this Event has been moved from");
  return *state_;
}

void Event::record(Stream stream) {
  State& own = state();
  detail::Streams& streams = detail::runtime().streams;
  const detail::StreamRef on = streams.resolve_capturable(stream, "Event::record");
  if (detail::Recording* const recording = detail::Recording::current())
    return InGraph::of(*recording).record(state_, *recording);
  if (!on) {
    const detail::CallSiteScope call_site(detail::runtime().diagnostics, {});
    streams.wait_all();
  }
  own.record(on);
}

bool Event::done() const {
  state().require_uncaptured("Event::done");
  const bool passed = detail::SyncPoint(state_->point).query();
  if (passed) state_->throw_if_work_failed();
  return passed;
}

void Event::wait() const {
  state().require_uncaptured("Event::wait");
  const detail::CallSiteScope call_site(detail::runtime().diagnostics, {});
  detail::SyncPoint(state_->point).wait();
  state_->throw_if_work_failed();
}

void Event::order(Stream later) const {
  if (later.native() == nullptr) return wait();
  const State& own = state();
  detail::Runtime& runtime = detail::runtime();
  detail::Recording* const recording = detail::Recording::current();
  if (own.is_captured()) detail::SyncPoint(own.captured).make_wait({.native = later.native()});
  if (recording != nullptr) {
    runtime.streams.resolve_capturable(later, "a wait for an Event");
    own.is_captured() ? recording->streams().note_wait(own.captured) : InGraph::of(*recording).await(state_);
  }
  if (own.is_captured() || recording != nullptr) return;
  runtime.streams.refuse_capture(later.native(), "a wait for an Event from outside");
  own.order(later);
}

}  // namespace twinmem
