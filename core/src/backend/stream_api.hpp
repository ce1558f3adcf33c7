#pragma once

#include <functional>

#include "backend/stream_ref.hpp"
#include "base/interface.hpp"

namespace twinmem::detail {

/// Creates, queries and waits for streams, and runs host functions on them.
class StreamApi : public Interface {
 public:
  virtual NativeStream create(int device) = 0;
  virtual void destroy(NativeStream stream) noexcept = 0;
  /// The stream must not be in a capture. The result is never `no_stream`.
  virtual StreamId id_of(NativeStream stream) = 0;
  virtual int device_of(NativeStream stream) = 0;
  virtual bool is_capturing(NativeStream stream) = 0;
  /// Returns true if the stream's work is over. It never blocks.
  virtual bool is_idle(NativeStream stream) = 0;
  virtual void synchronize(NativeStream stream) = 0;
  /// Waits for all of a device's streams, and invalidates no capture. `cuda/device_waits.hpp` gives the one
  /// exception.
  virtual void synchronize_device(int device) = 0;

  /// Runs a host function once, and then destroys it. The stream must not be in a capture.
  virtual void enqueue(NativeStream stream, std::function<void()> host_work) = 0;
  /// Runs a host function that the caller keeps alive through all its runs, so that it can be captured.
  virtual void enqueue_by_reference(NativeStream stream, const std::function<void()>& host_work) = 0;
};

/// Creates, records and waits for events. The rest of twinmem uses them through `SyncPoint`.
class EventApi : public Interface {
 public:
  /// The event can be recorded only on streams of that device.
  virtual NativeEvent create(int device) = 0;
  virtual void destroy(NativeEvent event) noexcept = 0;
  virtual void record(NativeEvent event, NativeStream stream) = 0;
  /// Returns true if the stream has passed the event. It never blocks.
  virtual bool query(NativeEvent event) = 0;
  /// Does what `query` does, except that a simulated device may run queued work on the calling thread.
  virtual bool poll(NativeEvent event) { return query(event); }
  virtual void synchronize(NativeEvent event) = 0;
  virtual void make_wait(NativeEvent event, NativeStream stream) = 0;
};

}  // namespace twinmem::detail
