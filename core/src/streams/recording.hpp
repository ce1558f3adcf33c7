#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "backend/graph_api.hpp"
#include "streams/captured_streams.hpp"
#include "streams/replayed.hpp"

namespace twinmem::detail {

/// While one lives, its thread is inside the `work` of a `Graph` that is being made.
class Recording {
 public:
  /// In the order of their first use. A key is the address of what the part stands for.
  using Parts = std::deque<std::pair<const void*, std::shared_ptr<Replayed>>>;

  /// Lets the library do, once and at once, what a graph must not contain.
  class Pause {
   public:
    Pause() noexcept : paused_(exchange(nullptr)) {}
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { exchange(paused_); }

   private:
    Recording* paused_;
  };

  /// While one lives, allocation and release leave their fast paths on every thread, to look for graphs.
  class SlowPaths {
   public:
    SlowPaths() noexcept { ++slow_paths; }
    SlowPaths(const SlowPaths&) = delete;
    SlowPaths& operator=(const SlowPaths&) = delete;
    ~SlowPaths() { --slow_paths; }

    static bool taken() noexcept { return slow_paths.load(std::memory_order_relaxed) != 0; }
  };

  /// `origin` is the stream on which the capture began. `frame` is the stack frame of the work's caller, so
  /// the work's local variables lie below it.
  Recording(Parts& parts, GraphCapture& capture, Streams& streams, const StreamRef& origin, int device,
            const void* frame);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  /// Null outside one. Until any thread records, it costs one load.
  static Recording* current() noexcept { return SlowPaths::taken() ? on_this_thread() : nullptr; }
  /// Returns what `current` returns, for twinmem's other libraries, which cannot read its counter.
  TWINMEM_EXPORT static Recording* on_this_thread() noexcept;
  /// Throws `Error` inside one.
  static void refuse(std::string_view operation) {
    if (current() != nullptr) [[unlikely]] {
      throw_not_replayable(operation);
    }
  }

  /// Throws `Error` if the address is that of a local variable of the work, which no launch could use.
  void refuse_local(std::string_view operation, const void* address) const;
  /// Notes that launches use host memory which is in no block, and may therefore belong to the work's
  /// closure.
  void note_unknown_memory() { uses_unknown_memory_ = true; }
  bool uses_unknown_memory() const { return uses_unknown_memory_; }

  int device() const { return device_; }
  GraphCapture& capture() { return capture_; }
  CapturedStreams& streams() { return streams_; }

  /// Null the first time that the key is asked for.
  TWINMEM_EXPORT std::shared_ptr<Replayed>& slot(const void* key);
  template <class Part, class... Arguments>
  Part& part(const void* key, Arguments&&... arguments) {
    std::shared_ptr<Replayed>& found = slot(key);
    if (!found) found = std::make_shared<Part>(std::forward<Arguments>(arguments)...);
    return static_cast<Part&>(*found);  // NOLINT(*-static-cast-downcast): a key has one type of part
  }

  /// For calls that cannot throw: the graph's constructor does so in their place. The first reason counts.
  void spoil(std::string_view reason) noexcept;
  void throw_if_spoilt() const;

 private:
  static Recording* exchange(Recording* next) noexcept;
  [[noreturn]] static void throw_not_replayable(std::string_view operation);

  // It is not inline, since each shared library would then get a copy of its own.
  [[gnu::visibility("hidden")]] static std::atomic<int> slow_paths;

  SlowPaths slow_paths_;
  Parts& parts_;
  std::unordered_map<const void*, std::size_t> positions_;  // in `parts_`
  GraphCapture& capture_;
  CapturedStreams streams_;
  int device_;
  const void* frame_;
  bool uses_unknown_memory_ = false;
  bool spoilt_ = false;
  std::string reason_;
};

}  // namespace twinmem::detail
