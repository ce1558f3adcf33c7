#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include "comm/calls.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

/// Puts one call's work on a stream. Consecutive writes of flags and waits for flags go to CUDA in one
/// `cuStreamBatchMemOp`.
class StreamBatch {
 public:
  /// `whole_round` says that the call both starts and finishes a round, so no work of the program's overlaps
  /// it.
  StreamBatch(const StreamRef& stream, bool whole_round) : stream_(stream), whole_round_(whole_round) {}

  bool is_whole_round() const { return whole_round_; }
  /// Returns the stream, which is empty if the exchange has no work for a device. Call `flush` to queue on
  /// it.
  const StreamRef& stream() const { return stream_; }

  void add(const StreamMemOp& step) {
    if (count_ == steps_.size()) flush();
    steps_.at(count_++) = step;
  }
  /// Queues the steps that have been added, and returns the stream for the work that follows them.
  const StreamRef& flush() {
    if (count_ != 0)
      communication().queue_stream_mem_ops({steps_.data(), std::exchange(count_, 0)}, stream_.native);
    return stream_;
  }

 private:
  StreamRef stream_;
  bool whole_round_;
  std::array<StreamMemOp, 64> steps_ = {};
  std::size_t count_ = 0;
};

}  // namespace twinmem::mpi::detail
