#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include "comm/calls.hpp"
#include "services/flags.hpp"

namespace twinmem::mpi::detail {

/// Puts work on one stream. Uses of flags that follow each other go to the driver in one call.
class Feed {
 public:
  Feed(const StreamRef& stream, bool whole_round) : stream_(stream), whole_round_(whole_round) {}

  /// It takes both halves of a round, so none of the user's work can overlap them.
  bool takes_whole_round() const { return whole_round_; }
  bool is_captured() const { return stream_.captured; }

  void add(const FlagStep& step) {
    if (count_ == steps_.size()) flush();
    steps_.at(count_++) = step;
  }
  /// For any other work, which then follows what has been added.
  const StreamRef& stream() {
    flush();
    return stream_;
  }
  /// Call it last.
  void flush() {
    if (count_ != 0) use_flags({steps_.data(), std::exchange(count_, 0)}, stream_);
  }

 private:
  StreamRef stream_;
  bool whole_round_;
  std::array<FlagStep, 64> steps_ = {};
  std::size_t count_ = 0;
};

}  // namespace twinmem::mpi::detail
