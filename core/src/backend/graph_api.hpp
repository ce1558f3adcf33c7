#pragma once

#include <cstdint>
#include <memory>

#include "backend/stream_ref.hpp"
#include "base/interface.hpp"

namespace twinmem::detail {

/// An instantiated graph. It may be destroyed while launches are pending.
class GraphExec : public Interface {
 public:
  /// Each launch also waits for the launch before it.
  virtual void launch(NativeStream stream) = 0;
};

/// The capture that a `Graph` has begun. Only the thread that began it can invalidate it, or may call these
/// functions. That thread must call `end`.
class GraphCapture : public Interface {
 public:
  /// Makes all work that is captured later wait for all work that has been captured so far. That includes
  /// streams which the program has forked with its own CUDA events, and which twinmem never sees.
  virtual void add_barrier() = 0;
  /// Ends the capture, even if it throws.
  virtual std::unique_ptr<GraphExec> end() = 0;
};

/// Captures streams. A backend that is not discrete has no captures.
class GraphApi : public Interface {
 public:
  virtual std::unique_ptr<GraphCapture> begin_capture(NativeStream stream) = 0;
  /// Identifies the capture that the stream is in, for the life of the process. Returns 0 if it is in none.
  virtual std::uint64_t capture_id(NativeStream stream) = 0;
  /// Keeps `object` until the graph that the stream is capturing, its copies and all their launches have
  /// ended. The object's destructor may run on a thread of the driver, so it must not block or call the
  /// driver.
  virtual void keep_with_graph(NativeStream stream, const std::shared_ptr<void>& object) = 0;
};

}  // namespace twinmem::detail
