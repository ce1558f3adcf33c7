#include "blocks/user_captures.hpp"

#include <algorithm>
#include <exception>

#include "base/warnings.hpp"
#include "blocks/draft.hpp"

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
  capture.slow_paths.emplace();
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
  capture->slow_paths.reset();
  closed_.splice(closed_.end(), open_, capture);
}

void UserCaptures::poll() {
  for (auto next = open_.begin(); next != open_.end();) {
    const auto capture = next++;
    if (!streams_.backend().streams().is_capturing(capture->stream)) close(capture);
  }
}

void UserCaptures::collect(AllocatorLock& lock) noexcept {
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

[[gnu::cold, gnu::noinline]] void Blocks::collect_ended_graphs() noexcept {
  AllocatorLock lock = pools_.lock();
  user_captures_.collect(lock);
}

void* Blocks::allocate_for_library(std::size_t bytes, const AllocOptions& options, NativeStream stream) {
  if (stream == nullptr || Recording::current() != nullptr || !backend_.streams().is_capturing(stream))
    return allocate(bytes, 1, options, {});
  return allocate_in_users_capture(bytes, 1, options, {}, stream, address_of(stream));
}

/// Of a program's own blocks, only a `Temporary` shares memory in the program's capture, since any other
/// might have to keep its values between launches. The order is the stream's id, since a raw handle can pass
/// to a new stream. It is offset so that it differs from the handles that `allocate_for_library` uses as
/// orders.
void* Blocks::allocate_temporary(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                                 CallSite site) {
  const StreamState* const stream = Streams::state_of(options.stream);
  if (Recording::SlowPaths::taken() && stream != nullptr && Recording::current() == nullptr &&
      streams_.capturing(options.stream)) [[unlikely]] {
    constexpr GraphMemory::Order beyond_handles = GraphMemory::Order{1} << 62U;
    return allocate_in_users_capture(bytes, type_alignment, options, site, stream->ref().native,
                                     beyond_handles + stream->ref().id);
  }
  return allocate(bytes, type_alignment, options, site);
}

[[gnu::cold, gnu::noinline]] void* Blocks::allocate_in_users_capture(std::size_t bytes,
                                                                     std::size_t type_alignment,
                                                                     AllocOptions options, CallSite site,
                                                                     NativeStream stream,
                                                                     GraphMemory::Order order) {
  options.stream = {};
  if (user_captures_.any_graph_ended()) collect_ended_graphs();
  AllocatorLock lock = pools_.lock();
  user_captures_.poll();
  const UserCaptures::Capture* const capture = user_captures_.of_stream(stream);
  if (capture == nullptr) {  // the capture has failed, and makes no graph
    lock.unlock();
    return allocate(bytes, type_alignment, options, site);
  }
  const GraphBlocks::Entry entry = {capture->memory, order, capture->graph};
  lock.unlock();
  return allocate_for_graph(entry, order, {}, bytes, type_alignment, options, site);
}

void Blocks::note_use_on_other_stream(const void* ptr, NativeStream stream) noexcept {
  const AllocatorLock lock = pools_.lock();
  GraphBlocks::Entry* const entry = graph_blocks_.find(ptr);
  if (entry != nullptr && entry->released_in != address_of(stream))
    entry->released_in = GraphMemory::unordered;
}

/// A block that is released while a capture is open may be one that the capture has used.
[[gnu::cold, gnu::noinline]] bool Blocks::keep_for_users_capture(const void* ptr, Stream stream) noexcept {
  const BlockView block = registry_.find(ptr);
  if (!block || block.offset_of(ptr) != 0) return false;
  try {
    const AllocatorLock lock = pools_.lock();
    user_captures_.poll();
    const UserCaptures::Capture* const capture = stream.native() != nullptr
                                                     ? user_captures_.of_stream(stream.native())
                                                     : user_captures_.of_this_thread();
    if (capture == nullptr || !is_live(block) || block.record->marks.owned) return false;
    const GraphBlocks::Entry* const entry = graph_blocks_.find(GraphBlocks::key_of(block));
    const std::shared_ptr<void> earlier = entry != nullptr ? entry->users_graph.lock() : nullptr;
    if (earlier && entry->memory != capture->memory) {
      backend_.graphs().keep_with_graph(capture->stream, earlier);  // both graphs use the block
    } else if (!earlier) {
      // Each launch may read what the block held before the capture, so the capture does not reuse it.
      graph_blocks_.add(block, {capture->memory, GraphMemory::unordered, capture->graph});
    }
  } catch (const std::exception&) {
    return false;  // the stream or its capture has failed, so there will be no graph
  }
  stop_guarding(block);
  // A block from a stream's cache may have been allocated in the capture, while work from before the capture
  // still uses its memory. A launch on another stream would not follow that work.
  if (block.record->isolated) or_warn("release in a capture", [&] { streams_.wait_all(); });
  return true;
}

/// The block's allocation did not ask whether its stream was being captured. Only the streams that it may
/// have come from are asked now, since joining a capture that another thread is adding to is not safe.
[[gnu::noinline]] void Blocks::keep_if_its_stream_is_captured(const BlockView& block) noexcept {
  bool captured = false;
  try {
    const AllocatorLock lock = pools_.lock();
    for (NativeStream stream : caches_.possible_streams_of(*block.record))
      captured = (backend_.streams().is_capturing(stream) && user_captures_.of_stream(stream) != nullptr) ||
                 captured;
  } catch (const std::exception&) {
    return;  // the stream or its capture has failed, so there will be no graph
  }
  if (captured) keep_for_users_capture(block.device, {});
}

}  // namespace twinmem::detail
