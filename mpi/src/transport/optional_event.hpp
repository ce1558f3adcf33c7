#pragma once

#include "comm/calls.hpp"
#include "services/streams.hpp"

namespace twinmem::mpi::detail {

/// An event that counts as complete until it is recorded. It skips CUDA's calls once it is known to be
/// complete, and for a wait on its own stream.
class OptionalEvent {
 public:
  void record(const StreamRef& stream) {
    event_.record(stream);
    stream_ = stream;
  }

  void wait_on_host() {
    if (stream_) event_.wait_on_host();
    stream_ = {};
  }
  void wait_on(const StreamRef& later) const {
    if (stream_ && stream_.id != later.id) event_.wait_on(later);
  }
  /// Never blocks.
  bool is_complete() {
    if (stream_ && event_.done()) stream_ = {};
    return !stream_;
  }

 private:
  StreamRef stream_;  // It is empty once the event is complete.
  StreamEvent event_;
};

}  // namespace twinmem::mpi::detail
