#pragma once

#include "backend/stream_ref.hpp"

namespace twinmem::detail {

/// A device replays only its own work. This is what a `Graph` does on the host at each launch, on behalf of
/// something that was used while it was recorded, and it keeps alive what that work needs.
class Replayed {
 public:
  Replayed() = default;
  Replayed(const Replayed&) = delete;
  Replayed& operator=(const Replayed&) = delete;
  virtual ~Replayed() = default;

  /// The graph's function has returned, and its stream is still being captured.
  virtual void ending(const StreamRef& /*stream*/) {}
  /// The recording has ended, well or not. Throws if what was recorded cannot be replayed.
  virtual void recorded() {}
  /// Throws if the graph must not run. No part's `before` is called until all have passed this.
  virtual void check() {}
  virtual void before(const StreamRef& /*stream*/) {}
  virtual void after(const StreamRef& /*stream*/) {}
  /// In place of `after`, if the launch has failed. `before` may not have been called.
  virtual void not_launched() noexcept {}
};

}  // namespace twinmem::detail
