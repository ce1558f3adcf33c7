// Declares `Event`, the counterpart of `cudaEvent_t` on every backend.
#pragma once

#include <memory>

#include <twinmem/export.hpp>
#include <twinmem/stream.hpp>

namespace twinmem {

/// Marks a point on a stream. An event that has never been recorded counts as complete. Any number of threads
/// may query it or wait for it, as long as no thread is recording it.
///
/// Inside a `Graph`, an event forks and joins streams. If the graph records the event, each launch records it
/// again at the launch's end. If the graph waits for the event before recording it, each launch waits for the
/// event's latest record at the time of that launch.
class TWINMEM_EXPORT Event {
 public:
  /// Makes an event that has not been recorded.
  Event();
  Event(Event&& other) noexcept = default;
  /// Replaces this event with `other`. `Graph::launch` then throws for any graph that used the replaced
  /// event.
  Event& operator=(Event&& other) noexcept;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() = default;

  /// Records the event after the work that has been enqueued on `stream` so far. With no stream, the call
  /// waits for all device work.
  void record(Stream stream);
  /// Returns true if the work before the event has finished. The call never blocks. Throws `Error` if that
  /// work has failed, inside a `Graph`, or if the event was last recorded in a capture.
  bool done() const;
  /// Blocks until the work before the event has finished. Throws `Error` if that work has failed, inside a
  /// `Graph`, or if the event was last recorded in a capture.
  void wait() const;
  /// Makes the work that is enqueued next on `later` wait for the event, without blocking the host. With no
  /// stream, the call does what `wait` does. Throws `Error` if `later` is in a CUDA capture of your own, and
  /// the event was not recorded in that capture.
  void order(Stream later) const;

 private:
  struct State;
  class InGraph;
  State& state() const;

  std::shared_ptr<State> state_;
};

}  // namespace twinmem
