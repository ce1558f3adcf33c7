#pragma once

#include "comm/calls.hpp"
#include "services/streams.hpp"

namespace twinmem::mpi::detail {

/// The end of some of an exchange's kernels. The exchange sets it, and each channel decides whether the host
/// must wait for it, or a stream, or nobody. One that was never set has passed.
class Milestone {
 public:
  /// The stream's work so far.
  void set(const StreamRef& stream) {
    event_.record(stream);
    stream_ = stream;
    recorded_ = true;
  }
  /// The same without the cost of an event, if the stream gets no more work before the wait. It serves only
  /// `wait_on_host`.
  void set_at_end_of(const StreamRef& stream) {
    stream_ = stream;
    recorded_ = false;
  }

  void wait_on_host() {
    if (!stream_) return;
    if (recorded_) {
      event_.wait_on_host();
    } else {
      wait_for(stream_);
    }
    stream_ = {};
  }
  void wait_on(const StreamRef& later) const {
    if (stream_ && later && stream_.id != later.id) event_.wait_on(later);
  }
  /// Never blocks.
  bool passed() {
    if (stream_ && event_.done()) stream_ = {};
    return !stream_;
  }

 private:
  StreamRef stream_;  // none once it has passed
  StreamEvent event_;
  bool recorded_ = false;
};

}  // namespace twinmem::mpi::detail
