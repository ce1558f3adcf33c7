#include <twinmem/event.hpp>

#include <algorithm>
#include "front/runtime.hpp"

namespace twinmem {

/// It is also its own part of each graph that it was recorded in.
struct Event::State final : detail::Replayed {
  void record(const detail::StreamRef& stream) {
    detail::Streams& streams = detail::runtime().streams;
    if (markers.size() == 1) {
      streams.mark_again(markers.front(), stream);
    } else {
      markers = {streams.mark(stream)};
    }
    captured = stream.captured;
    if (!captured) streams.failures().take_snapshot(stream.id, depends_on);
  }

  void recorded() override {
    markers.clear();
    depends_on = {};
    captured = false;
  }
  void after(const detail::StreamRef& stream) override { record(stream); }

  void require_uncaptured(std::string_view operation) const {
    detail::Recording::refuse(operation);
    if (captured)
      throw Error(fmt::format("twinmem: {}: it was recorded in a capture; record it again", operation));
  }

  void require_right_results() const {
    if (depends_on.stream != detail::no_stream) detail::runtime().streams.failures().check(depends_on);
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  detail::Fence markers;
  detail::StreamFailures::Snapshot depends_on;
  bool captured = false;
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

Event::Event() : state_(std::make_shared<State>()) {}

Event::State& Event::state() const {
  if (!state_) throw Error("twinmem: this Event has been moved from");
  return *state_;
}

void Event::record(Stream stream) {
  State& own = state();
  detail::Streams& streams = detail::runtime().streams;
  const detail::StreamRef on = streams.resolve_capturable(stream, "Event::record");
  if (detail::Recording* const recording = detail::Recording::current()) recording->slot(&own) = state_;
  if (on) return own.record(on);
  std::optional<detail::Fence> fence = streams.mark_all();
  if (!fence) streams.wait_all();
  own.markers = std::move(fence).value_or(detail::Fence());
  own.captured = false;
  streams.failures().take_snapshot(detail::any_stream, own.depends_on);
}

bool Event::done() const {
  state().require_uncaptured("Event::done");
  const bool passed = std::ranges::all_of(state_->markers, [](const detail::Marker& marker) {
    return detail::runtime().backend->glance(marker->native);
  });
  if (passed) state_->require_right_results();
  return passed;
}

void Event::wait() const {
  state().require_uncaptured("Event::wait");
  for (const detail::Marker& marker : state_->markers) detail::runtime().backend->wait_event(marker->native);
  state_->require_right_results();
}

void Event::order(Stream later) const {
  if (later.native() == nullptr) return wait();
  if (state().markers.empty()) return;
  detail::Runtime& runtime = detail::runtime();
  if (!state_->captured) runtime.streams.refuse_capture(later.native(), "a wait for an Event from outside");
  for (const detail::Marker& marker : state_->markers)
    runtime.backend->order_after(marker->native, later.native());
  if (!state_->captured && !state_->depends_on.rounds.empty())
    runtime.streams.failures().inherit(state_->depends_on, runtime.streams.resolve(later).id);
}

}  // namespace twinmem
