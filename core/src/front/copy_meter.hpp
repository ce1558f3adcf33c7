#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "registry/observer.hpp"
#include "report/reporter.hpp"

namespace twinmem::detail {

/// Measures twinmem's own copies for the report, on the backend's devices. The class is thread-safe.
class CopyMeter {
 public:
  CopyMeter(Streams& streams, Reporter& reporter);

  /// Lets `measure_link` do its work. Check mode and the timeline alone do not need the link's speed.
  void want_link() { wants_link_ = true; }
  /// Measures the link if that is still to do and safe now. The caller's own call must be one that may wait
  /// for the device.
  void measure_link(MeasuredDevice& device) noexcept;
  void measure_link(int device) noexcept;
  /// Returns false while any thread is making a `Graph`, or a stream may be waiting for a peer's flag.
  bool may_block() const { return !Recording::CaptureOpen::any() && !streams_.failures().any_pending(); }

  /// Looks for an upload of unchanged bytes, just before it is submitted. `bounds` covers all of its
  /// `pieces`.
  void before_upload(std::string_view label, const Copy& bounds, std::size_t bytes, const CopyPath& path,
                     const StreamRef& stream, std::function<std::vector<Copy>()> pieces) noexcept;
  /// Starts to measure a copy that is about to be submitted to `stream`, which must not be in a capture.
  std::unique_ptr<BlockObserver::Copying> begin(const CopyDescription& copy, const StreamRef& stream);

  void add_replayed(const CopyDescription& copy) { reporter_.copies().add_replayed(copy); }
  /// Counts the copy at each launch of the `Graph` that this thread is making, if it is making one.
  void add_at_each_launch(const CopyDescription& copy);

 private:
  Streams& streams_;
  Reporter& reporter_;
  std::vector<std::unique_ptr<MeasuredDevice>> devices_;  // It is empty unless the backend is discrete.
  std::atomic<bool> wants_link_ = false;
};

inline CopyDirection direction_to(Side side) {
  return side == Side::Device ? CopyDirection::ToDevice : CopyDirection::ToHost;
}

}  // namespace twinmem::detail
