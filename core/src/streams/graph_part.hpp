#pragma once

#include "backend/stream_ref.hpp"
#include "base/interface.hpp"

namespace twinmem::detail {

/// Does the host's share of each launch of a `Graph`, on behalf of one object that the graph's work has used.
/// A device replays only its own work, so a part updates twinmem's state and keeps alive what that work
/// needs.
class GraphPart : public Interface {
 public:
  /// Called when the graph's work has returned, while its stream is still being captured.
  virtual void before_end_of_capture(const StreamRef& /*stream*/) {}
  /// Called when the capture has ended, successfully or not. Throws if the work cannot be replayed.
  virtual void after_capture() {}
  /// Throws if the graph must not be launched. Every part passes this before any part's `before_launch`.
  virtual void check() {}
  virtual void before_launch(const StreamRef& /*stream*/) {}
  virtual void after_launch(const StreamRef& /*stream*/) {}
  /// Called in place of `after_launch` if the launch has failed. `before_launch` may not have been called.
  virtual void launch_failed() noexcept {}
};

}  // namespace twinmem::detail
