#include "blocks/user_captures.hpp"

#include <algorithm>
#include <exception>

#include "blocks/draft.hpp"

namespace twinmem::detail {

UserCaptures::Capture& UserCaptures::add(std::uint64_t id, NativeStream stream) {
  Backend& backend = streams_.backend();
  const std::shared_ptr<void> graph(&graph_ended_, [](std::atomic<bool>* ended) { *ended = true; });
  backend.keep_with_graph(stream, graph);
  const auto memory = std::make_shared<GraphMemory>(pools_, reclaimer_);
  Capture& capture = open_.emplace_back();
  capture.id = id;
  capture.memory = memory;
  capture.graph = graph;
  capture.slow_paths.emplace();
  try {
    // The new stream joins the capture and is joined back at once, which adds nothing to the graph.
    capture.stream = backend.create_stream(streams_.device_of({.native = stream}));
    backend.order_after(streams_.mark({.native = stream})->native, capture.stream);
    backend.order_after(streams_.mark({.native = capture.stream})->native, stream);
  } catch (...) {
    close(std::prev(open_.end()));
    throw;
  }
  return capture;
}

UserCaptures::Capture* UserCaptures::of_stream(NativeStream stream) {
  const std::uint64_t id = stream == nullptr ? 0 : streams_.backend().capture_id(stream);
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
  if (capture->stream != nullptr) streams_.backend().destroy_stream(std::exchange(capture->stream, nullptr));
  capture->memory->end_capture();
  capture->slow_paths.reset();
  closed_.splice(closed_.end(), open_, capture);
}

void UserCaptures::poll() {
  for (auto next = open_.begin(); next != open_.end();) {
    const auto capture = next++;
    if (!streams_.backend().capturing(capture->stream)) close(capture);
  }
}

void UserCaptures::collect(Pool::Lock& lock) noexcept {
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
  Pool::Lock lock = pools_.lock();
  user_captures_.collect(lock);
}

void* Blocks::allocate_for_library(std::size_t bytes, const AllocOptions& options, NativeStream stream) {
  if (stream == nullptr || Recording::current() != nullptr || !backend_.capturing(stream))
    return allocate(bytes, 1, options, {});
  return allocate_in_users_capture(bytes, 1, options, {}, stream, address_of(stream));
}

[[gnu::cold, gnu::noinline]] void* Blocks::allocate_in_users_capture(std::size_t bytes,
                                                                     std::size_t type_alignment,
                                                                     AllocOptions options, CallSite site,
                                                                     NativeStream stream,
                                                                     GraphMemory::Order released_in) {
  options.stream = {};
  if (user_captures_.any_graph_ended()) collect_ended_graphs();
  Pool::Lock lock = pools_.lock();
  user_captures_.poll();
  const UserCaptures::Capture* const capture = user_captures_.of_stream(stream);
  if (capture == nullptr) {  // the capture has failed, and makes no graph
    lock.unlock();
    return allocate(bytes, type_alignment, options, site);
  }
  const GraphBlocks::Entry entry = {capture->memory, released_in, capture->graph};
  lock.unlock();
  return allocate_for_graph(entry, address_of(stream), {}, bytes, type_alignment, options, site);
}

void Blocks::note_use_on_other_stream(const void* ptr, NativeStream stream) noexcept {
  const Pool::Lock lock = pools_.lock();
  GraphBlocks::Entry* const entry = graph_blocks_.find(ptr);
  if (entry != nullptr && entry->released_in != address_of(stream))
    entry->released_in = GraphMemory::unordered;
}

/// A block that is released while a capture is open may be one that the capture has used.
[[gnu::cold, gnu::noinline]] void Blocks::keep_for_users_capture(const void* ptr, Stream stream) noexcept {
  const BlockView block = registry_.find(ptr);
  if (!block || block.offset_of(ptr) != 0) return;
  try {
    const Pool::Lock lock = pools_.lock();
    user_captures_.poll();
    const UserCaptures::Capture* capture = user_captures_.of_stream(stream.native());
    if (capture == nullptr && stream.native() == nullptr) capture = user_captures_.of_this_thread();
    if (capture == nullptr || !is_live(block) || block.record->marks.owned) return;
    // Nothing reuses the block if twinmem's own calls may have used it on another stream.
    const StreamId own_id = streams_.capturing_foreign(stream) ? no_stream : streams_.identify(stream).id;
    const StreamId busy_on = block.record->busy_on.load();
    const bool in_order = stream.native() != nullptr && (busy_on == no_stream || busy_on == own_id);
    const GraphMemory::Order order = in_order ? address_of(stream.native()) : GraphMemory::unordered;
    GraphBlocks::Entry* const entry = graph_blocks_.find(GraphBlocks::key_of(block));
    if (entry != nullptr && entry->memory == capture->memory) {
      if (stream.native() != nullptr) entry->released_in = order;
    } else if (const std::shared_ptr<void> earlier = entry != nullptr ? entry->users_graph.lock() : nullptr) {
      backend_.keep_with_graph(capture->stream, earlier);  // both graphs use the block
    } else {
      graph_blocks_.add(block, {capture->memory, order, capture->graph});
    }
  } catch (const std::exception&) {
    return;  // the stream or its capture has failed, so there will be no graph
  }
  stop_guarding(block);
}

}  // namespace twinmem::detail
