// Streams, events and graphs.
#include <fmt/format.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <variant>

#include "crossing.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming): the names are C's
struct twinmem_event_object : Event {};
struct twinmem_graph_object : Graph {
  using Graph::Graph;
};
// NOLINTEND(readability-identifier-naming)

namespace {

/// The streams whose lifetimes C has told us. A bare handle does not say that it is one of them.
class KnownStreams {
 public:
  static KnownStreams& instance() {
    static auto* const streams = new KnownStreams;
    return *streams;
  }

  template <class Kind>
  void add(Kind stream) {
    const Stream known = stream;
    twinmem_stream handle = known.native();
    const std::scoped_lock lock(mutex_);
    if (!by_handle_.try_emplace(handle, std::move(stream)).second)
      throw Error(fmt::format("twinmem: the stream {} is twinmem's, or borrowed already", fmt::ptr(handle)));
    Slot& slot = slot_of(handle);
    if (slot.handle == nullptr) {
      slot.stream = known;
      slot.handle = handle;
    } else {
      ++slot.turned_away;
    }
  }

  template <class Kind>
  void remove(twinmem_stream handle, std::string_view origin) {
    if (handle == nullptr) return;
    decltype(by_handle_)::node_type removed;  // ends after the lock, since it may wait
    const std::scoped_lock lock(mutex_);
    const auto found = by_handle_.find(handle);
    if (found == by_handle_.end() || !std::holds_alternative<Kind>(found->second))
      throw Error(fmt::format("twinmem: {} is not a live stream from {}", fmt::ptr(handle), origin));
    removed = by_handle_.extract(found);
    Slot& slot = slot_of(handle);
    if (slot.handle == handle) {
      slot.handle = nullptr;
    } else {
      --slot.turned_away;
    }
  }

  /// It takes a lock only where two known streams have one slot.
  static Stream find(twinmem_stream handle) {
    if (handle == nullptr) return {};
    const Slot& slot = slot_of(handle);
    if (slot.handle == handle) return slot.stream;
    return slot.turned_away == 0 ? Stream(handle) : instance().find_in_map(handle);
  }

 private:
  /// The first known stream with some hash. It changes under the lock, and is read without.
  struct Slot {
    std::atomic<twinmem_stream> handle = nullptr;
    std::atomic<std::size_t> turned_away = 0;  ///< known streams that found it taken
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

void throw_unless_success(twinmem_status status) {
  if (status == TWINMEM_SUCCESS) return;
  const std::string text =
      fmt::format("twinmem: a graph's work has failed; the thread's last error: {}", twinmem_error_message());
  if (status == TWINMEM_INVALID_POINTER) throw InvalidPointer(text);
  if (status == TWINMEM_OUT_OF_MEMORY) throw OutOfMemory(text);
  throw Error(text);
}

}  // namespace

Stream twinmem::detail::services::stream_from(twinmem_stream handle) noexcept {
  return KnownStreams::find(handle);
}

twinmem_status twinmem_stream_create(twinmem_stream* stream) {
  return for_c([&] {
    twinmem_stream& result = required(stream, "stream");
    OwnedStream made;
    twinmem_stream handle = made.native();
    KnownStreams::instance().add(std::move(made));
    result = handle;
  });
}

twinmem_status twinmem_stream_destroy(twinmem_stream stream) {
  return for_c([&] { KnownStreams::instance().remove<OwnedStream>(stream, "twinmem_stream_create"); });
}

twinmem_status twinmem_stream_borrow(twinmem_stream stream) {
  return for_c([&] {
    if (stream != nullptr) KnownStreams::instance().add(BorrowedStream(stream));
  });
}

twinmem_status twinmem_stream_give_back(twinmem_stream stream) {
  return for_c([&] { KnownStreams::instance().remove<BorrowedStream>(stream, "twinmem_stream_borrow"); });
}

twinmem_status twinmem_stream_wait(twinmem_stream stream) {
  return for_c([&] { stream_from(stream).wait(); });
}

twinmem_status twinmem_stream_enqueue(twinmem_stream stream, void (*host_work)(void*), void* argument) {
  return for_c([&] {
    Stream(stream).enqueue([work = &required(host_work, "host_work"), argument] { work(argument); });
  });
}

twinmem_status twinmem_event_create(twinmem_event* event) {
  return for_c([&] { create(event); });
}

void twinmem_event_destroy(twinmem_event* event) { destroy(event); }

twinmem_status twinmem_event_record(twinmem_event event, twinmem_stream stream) {
  return for_c([&] { required(event, "event").record(stream_from(stream)); });
}

twinmem_status twinmem_event_done(twinmem_event event, int* done) {
  return for_c([&] { required(done, "done") = required(event, "event").done() ? 1 : 0; });
}

twinmem_status twinmem_event_wait(twinmem_event event) {
  return for_c([&] { required(event, "event").wait(); });
}

twinmem_status twinmem_event_order(twinmem_event event, twinmem_stream later) {
  return for_c([&] { required(event, "event").order(stream_from(later)); });
}

twinmem_status twinmem_graph_create(twinmem_stream stream, twinmem_status (*work)(void*), void* argument,
                                    twinmem_graph* graph) {
  return for_c([&] {
    create(graph, stream_from(stream),
           [call = &required(work, "work"), argument] { throw_unless_success(call(argument)); });
  });
}

void twinmem_graph_destroy(twinmem_graph* graph) { destroy(graph); }

twinmem_status twinmem_graph_launch(twinmem_graph graph, twinmem_stream stream) {
  return for_c([&] { required(graph, "graph").launch(stream_from(stream)); });
}
