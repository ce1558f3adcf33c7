#pragma once

#include <memory>

#include "base/stream_ref.hpp"

namespace twinmem::detail {

/// The work of a capture, ready to run. It may be destroyed while launches are pending.
class Replay {
 public:
  Replay() = default;
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  virtual ~Replay() = default;

  /// Each launch also follows the one before it.
  virtual void launch(NativeStream stream) = 0;
};

/// The capture that a `Graph` has begun. Only the thread that began it can invalidate it, or may call these
/// functions. That thread must call `end`.
class GraphCapture {
 public:
  GraphCapture() = default;
  GraphCapture(const GraphCapture&) = delete;
  GraphCapture& operator=(const GraphCapture&) = delete;
  virtual ~GraphCapture() = default;

  /// Makes all work that is captured later wait for all work that has been captured so far. That includes
  /// streams which the program has forked with its own CUDA events, and which twinmem never sees.
  virtual void add_barrier() = 0;
  /// The capture is over even if this throws.
  virtual std::unique_ptr<Replay> end() = 0;
};

}  // namespace twinmem::detail
