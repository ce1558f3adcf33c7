#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <algorithm>
#include <string_view>
#include "sim/scheduler.hpp"

namespace twinmem::detail {

/// Collects the steps of a simulated capture, by CUDA's rules: other streams join the capture by waiting for
/// its events, and its first stream must follow all of their work by the end. A launch runs the steps in the
/// order of their capture.
class Capture {
 public:
  /// Maps each stream's id to the number of its steps that some point follows.
  using Past = std::map<std::uint64_t, std::size_t>;

  explicit Capture(std::uint64_t origin) : origin_(origin) { pasts_[origin]; }

  std::uint64_t id() const { return id_; }

  void add(std::uint64_t stream, Scheduler::Step step) {
    steps_.push_back(std::move(step));
    ++pasts_[stream][stream];
  }
  const Past& past_of(std::uint64_t stream) { return pasts_[stream]; }
  void follow(std::uint64_t stream, const Past& past) {
    Past& own = pasts_[stream];
    for (const auto& [other, steps] : past) own[other] = std::max(own[other], steps);
  }

  /// Makes `end` fail. Only the first reason is kept.
  void invalidate(std::string_view reason) {
    if (!failure_) failure_ = reason;
  }
  bool open() const { return open_; }
  /// Ends the capture, and returns the reason if it has failed.
  std::optional<std::string> end() {
    open_ = false;
    for (auto& [stream, past] : pasts_) {
      if (pasts_[origin_][stream] != past[stream]) invalidate("a stream that joined it was not waited for");
    }
    return failure_;
  }

  const std::vector<Scheduler::Step>& steps() const { return steps_; }

  void set_runs_in_background() { runs_in_background_ = true; }
  bool runs_in_background() const { return runs_in_background_; }

 private:
  static inline constinit std::atomic<std::uint64_t> captures_begun = 0;

  std::uint64_t id_ = ++captures_begun;
  std::uint64_t origin_;
  std::vector<Scheduler::Step> steps_;
  std::map<std::uint64_t, Past> pasts_;
  std::optional<std::string> failure_;
  bool open_ = true;
  bool runs_in_background_ = false;
};

}  // namespace twinmem::detail
