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
#include "streams/graph_part.hpp"

namespace twinmem::detail {

/// Holds twinmem's state for the capture of a `Graph`. While one lives, its thread is inside that graph's
/// work.
class Recording {
 public:
  /// The parts are in the order of their first use. A part's key is the address of the object that it serves.
  using Parts = std::deque<std::pair<const void*, std::shared_ptr<GraphPart>>>;

  /// Hides the thread's recording for a scope, so that twinmem can do at once what a graph must not contain.
  class Pause {
   public:
    Pause() noexcept : paused_(exchange(nullptr)) {}
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { exchange(paused_); }

   private:
    Recording* paused_;
  };

  /// Counts a capture as open for as long as the object lives. While any is open, allocation and release
  /// leave their fast paths on every thread, to look for graphs.
  class CaptureOpen {
   public:
    CaptureOpen() noexcept { ++open_captures; }
    CaptureOpen(const CaptureOpen&) = delete;
    CaptureOpen& operator=(const CaptureOpen&) = delete;
    ~CaptureOpen() { --open_captures; }

    static bool any() noexcept { return open_captures.load(std::memory_order_relaxed) != 0; }
  };

  /// `origin` is the stream on which the capture began. `frame` is the stack frame of the work's caller, so
  /// the work's local variables lie below it.
  Recording(Parts& parts, GraphCapture& capture, Streams& streams, const StreamRef& origin, int device,
            const void* frame);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  /// Returns this thread's recording, or null. While no thread has one, the call costs one load.
  static Recording* current() noexcept { return CaptureOpen::any() ? on_this_thread() : nullptr; }
  /// Returns what `current` returns, for twinmem's other libraries, which cannot read its counter.
  TWINMEM_EXPORT static Recording* on_this_thread() noexcept;
  /// Throws `Error`, which names the operation, if this thread has a recording.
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

  /// Returns the part with that key, which is null the first time.
  TWINMEM_EXPORT std::shared_ptr<GraphPart>& slot(const void* key);
  template <class Part, class... Arguments>
  Part& part(const void* key, Arguments&&... arguments) {
    std::shared_ptr<GraphPart>& found = slot(key);
    if (!found) found = std::make_shared<Part>(std::forward<Arguments>(arguments)...);
    return static_cast<Part&>(*found);  // NOLINT(*-static-cast-downcast): a key has one type of part
  }

  /// Makes the graph's constructor throw, on behalf of a call that cannot. Only the first reason is kept.
  void invalidate(std::string_view reason) noexcept;
  void throw_if_invalidated() const;

 private:
  static Recording* exchange(Recording* next) noexcept;
  [[noreturn]] static void throw_not_replayable(std::string_view operation);

  // It is not inline, since each shared library would then get a copy of its own.
  [[gnu::visibility("hidden")]] static std::atomic<int> open_captures;

  CaptureOpen capture_open_;
  Parts& parts_;
  std::unordered_map<const void*, std::size_t> positions_;  // It maps a key to its position in `parts_`.
  GraphCapture& capture_;
  CapturedStreams streams_;
  int device_;
  const void* frame_;
  bool uses_unknown_memory_ = false;
  bool invalidated_ = false;
  std::string reason_;
};

}  // namespace twinmem::detail
