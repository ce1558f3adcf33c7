// Implements the C calls for streams, events and graphs.
#include <fmt/format.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <variant>

#include "c_interface.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming): the names are C's
struct twinmem_event_object : Event {};
struct twinmem_graph_object : Graph {
  using Graph::Graph;
};
// NOLINTEND(readability-identifier-naming)

namespace {

/// Owns the streams that C has created or borrowed, and maps each `cudaStream_t` back to its `Stream`.
class StreamTable {
 public:
  static StreamTable& instance() {
    static auto* const streams = new StreamTable;
    return *streams;
  }

  template <class Kind>
  void add(Kind stream) {
    const Stream converted = stream;
    twinmem_stream handle = converted.native();
    const std::scoped_lock lock(mutex_);
    if (!by_handle_.try_emplace(handle, std::move(stream)).second)
      throw Error(fmt::format("twinmem: the stream {} is twinmem's, or borrowed already", fmt::ptr(handle)));
    Slot& slot = slot_of(handle);
    if (slot.handle == nullptr) {
      slot.stream = converted;
      slot.handle = handle;
    } else {
      ++slot.collisions;
    }
  }

  template <class Kind>
  void remove(twinmem_stream handle, std::string_view origin) {
    if (handle == nullptr) return;
    decltype(by_handle_)::node_type removed;  // Its destructor may wait, so it outlives the lock.
    const std::scoped_lock lock(mutex_);
    const auto found = by_handle_.find(handle);
    if (found == by_handle_.end() || !std::holds_alternative<Kind>(found->second))
      throw Error(fmt::format("twinmem: {} is not a live stream from {}", fmt::ptr(handle), origin));
    removed = by_handle_.extract(found);
    Slot& slot = slot_of(handle);
    if (slot.handle == handle) {
      slot.handle = nullptr;
    } else {
      --slot.collisions;
    }
  }

  /// Returns the `Stream` for any handle. It takes the lock only after a hash collision.
  static Stream find(twinmem_stream handle) {
    if (handle == nullptr) return {};
    const Slot& slot = slot_of(handle);
    if (slot.handle == handle) return slot.stream;
    return slot.collisions == 0 ? Stream(handle) : instance().find_in_map(handle);
  }

 private:
  /// Caches the first stream that has a given hash. A slot is written under the lock, and read without it.
  struct Slot {
    std::atomic<twinmem_stream> handle = nullptr;
    std::atomic<std::size_t> collisions = 0;  ///< Counts the streams with this hash that are only in the map.
    Stream stream;
  };

  static Slot& slot_of(twinmem_stream handle) {
    constexpr unsigned bits = 10;
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    static constinit std::array<Slot, std::size_t{1} << bits> slots = {};
    return slots[(reinterpret_cast<std::uintptr_t>(handle) * golden_ratio) >> (64 - bits)];
  }

  [[gnu::noinline]] Stream find_in_map(twinmem_stream handle) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_handle_.find(handle);
    if (found == by_handle_.end()) return handle;
    const auto* const owned = std::get_if<OwnedStream>(&found->second);
    return owned != nullptr ? Stream(*owned) : Stream(*std::get_if<BorrowedStream>(&found->second));
  }

  std::mutex mutex_;
  std::map<twinmem_stream, std::variant<OwnedStream, BorrowedStream>> by_handle_;
};

void throw_if_failed(twinmem_status status) {
  if (status == TWINMEM_SUCCESS) return;
  const std::string text =
      fmt::format("twinmem: a graph's work has failed; the thread's last error: {}", twinmem_error_message());
  if (status == TWINMEM_INVALID_POINTER) throw InvalidPointer(text);
  if (status == TWINMEM_OUT_OF_MEMORY) throw OutOfMemory(text);
  throw Error(text);
}

}  // namespace

Stream twinmem::detail::stream_from(twinmem_stream handle) noexcept { return StreamTable::find(handle); }

twinmem_status twinmem_stream_create(twinmem_stream* stream) {
  return catch_as_status([&] {
    twinmem_stream& result = not_null(stream, "stream");
    OwnedStream created;
    twinmem_stream handle = created.native();
    StreamTable::instance().add(std::move(created));
    result = handle;
  });
}

twinmem_status twinmem_stream_destroy(twinmem_stream stream) {
  return catch_as_status(
      [&] { StreamTable::instance().remove<OwnedStream>(stream, "twinmem_stream_create"); });
}

twinmem_status twinmem_stream_borrow(twinmem_stream stream) {
  return catch_as_status([&] {
    if (stream != nullptr) StreamTable::instance().add(BorrowedStream(stream));
  });
}

twinmem_status twinmem_stream_give_back(twinmem_stream stream) {
  return catch_as_status(
      [&] { StreamTable::instance().remove<BorrowedStream>(stream, "twinmem_stream_borrow"); });
}

twinmem_status twinmem_stream_wait(twinmem_stream stream) {
  return catch_as_status([&] { stream_from(stream).wait(); });
}

twinmem_status twinmem_stream_enqueue(twinmem_stream stream, void (*host_work)(void*), void* argument) {
  return catch_as_status([&] {
    Stream(stream).enqueue([work = &not_null(host_work, "host_work"), argument] { work(argument); });
  });
}

twinmem_status twinmem_event_create(twinmem_event* event) {
  return catch_as_status([&] { create_handle(event); });
}

// BEGIN GENERATED c_definitions event

void twinmem_event_destroy(twinmem_event* event) { destroy_handle(event); }

twinmem_status twinmem_event_record(twinmem_event event, twinmem_stream stream) {
  return catch_as_status([&] { not_null(event, "event").record(stream_from(stream)); });
}

twinmem_status twinmem_event_done(twinmem_event event, int* done) {
  return catch_as_status([&] { not_null(done, "done") = not_null(event, "event").done() ? 1 : 0; });
}

twinmem_status twinmem_event_wait(twinmem_event event) {
  return catch_as_status([&] { not_null(event, "event").wait(); });
}

twinmem_status twinmem_event_order(twinmem_event event, twinmem_stream stream) {
  return catch_as_status([&] { not_null(event, "event").order(stream_from(stream)); });
}

// END GENERATED

twinmem_status twinmem_graph_create(twinmem_stream stream, twinmem_status (*work)(void*), void* argument,
                                    twinmem_graph* graph) {
  return catch_as_status([&] {
    create_handle(graph, stream_from(stream),
                  [call = &not_null(work, "work"), argument] { throw_if_failed(call(argument)); });
  });
}

// BEGIN GENERATED c_definitions graph

void twinmem_graph_destroy(twinmem_graph* graph) { destroy_handle(graph); }

twinmem_status twinmem_graph_launch(twinmem_graph graph, twinmem_stream stream) {
  return catch_as_status([&] { not_null(graph, "graph").launch(stream_from(stream)); });
}

// END GENERATED
