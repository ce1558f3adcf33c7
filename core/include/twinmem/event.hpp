#pragma once

#include <memory>

#include <twinmem/export.hpp>
#include <twinmem/stream.hpp>

namespace twinmem {

/// A point on a stream. Until it is first recorded, it counts as passed. Any number of threads may ask about
/// it while none records it.
///
/// Inside a `Graph` it forks and joins streams, and each launch of that graph records it at its end. If the
/// graph waits for it before recording it, each launch waits for the event's latest record at the time of
/// that launch.
class TWINMEM_EXPORT Event {
 public:
  /// It is not recorded yet.
  Event();
  Event(Event&& other) noexcept = default;
  /// After the assignment, `launch` throws for any `Graph` that used this object's previous event.
  Event& operator=(Event&& other) noexcept;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() = default;

  /// Moves it behind the stream's work so far. With no stream, it waits for all device work.
  void record(Stream stream);
  /// Whether the stream has passed it. Never blocks. Throws `Error` if the work before it has failed.
  bool done() const;
  /// Blocks until the stream has passed it. Throws `Error` if that work has failed.
  void wait() const;
  /// Later work on that stream follows it, and the host does not wait. With no stream, the host does. Throws
  /// `Error` if the stream is in a CUDA capture of your own, and the event was not recorded in that capture.
  void order(Stream later) const;

 private:
  struct State;
  class InGraph;
  State& state() const;

  std::shared_ptr<State> state_;
};

}  // namespace twinmem
