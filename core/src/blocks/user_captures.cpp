#include "blocks/user_captures.hpp"

#include <algorithm>

namespace twinmem::detail {

UserCaptures::Capture& UserCaptures::add(std::uint64_t id, NativeStream stream) {
  Backend& backend = streams_.backend();
  const std::shared_ptr<void> graph(&graph_ended_, [](std::atomic<bool>* ended) { *ended = true; });
  backend.graphs().keep_with_graph(stream, graph);
  const auto memory = std::make_shared<GraphMemory>(pools_, reclaimer_);
  Capture& capture = open_.emplace_back();
  capture.id = id;
  capture.memory = memory;
  capture.graph = graph;
  capture.capture_open.emplace();
  try {
    // The new stream joins the capture and is joined back at once, which adds nothing to the graph.
    capture.stream = backend.streams().create(streams_.device_of({.native = stream}));
    SyncPoint point;
    point.record(streams_, {.native = stream});
    point.make_wait({.native = capture.stream});
    point.record(streams_, {.native = capture.stream});
    point.make_wait({.native = stream});
  } catch (...) {
    close(std::prev(open_.end()));
    throw;
  }
  return capture;
}

UserCaptures::Capture* UserCaptures::of_stream(NativeStream stream) {
  const std::uint64_t id = stream == nullptr ? 0 : streams_.backend().graphs().capture_id(stream);
  if (id == 0) return nullptr;
  const auto known = std::ranges::find(open_, id, &Capture::id);
  Capture& capture = known != open_.end() ? *known : add(id, stream);
  capture.threads.insert(std::this_thread::get_id());
  return &capture;
}

UserCaptures::Capture* UserCaptures::of_this_thread() {
  const auto found = std::ranges::find_if(
      open_, [](const Capture& capture) { return capture.threads.contains(std::this_thread::get_id()); });
  return found == open_.end() ? nullptr : &*found;
}

void UserCaptures::close(std::list<Capture>::iterator capture) noexcept {
  if (capture->stream != nullptr)
    streams_.backend().streams().destroy(std::exchange(capture->stream, nullptr));
  capture->memory->end_capture();
  capture->capture_open.reset();
  closed_.splice(closed_.end(), open_, capture);
}

void UserCaptures::poll() {
  for (auto next = open_.begin(); next != open_.end();) {
    const auto capture = next++;
    if (!streams_.backend().streams().is_capturing(capture->stream)) close(capture);
  }
}

[[gnu::cold, gnu::noinline]] void UserCaptures::collect() noexcept {
  AllocatorLock lock = pools_.lock();
  graph_ended_ = false;
  for (auto next = open_.begin(); next != open_.end();) {
    if (const auto capture = next++; capture->graph.expired()) close(capture);
  }
  std::list<Capture> ended;
  for (auto next = closed_.begin(); next != closed_.end();) {
    if (const auto capture = next++; capture->graph.expired()) ended.splice(ended.end(), closed_, capture);
  }
  for (const Capture& capture : ended) capture.memory->end_graph(lock);
}

}  // namespace twinmem::detail
