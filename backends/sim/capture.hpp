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

/// The steps that a simulated capture has been given, by CUDA's rules: other streams join it by waiting for
/// its events, and its first stream must follow all of their work by the end. It replays as one list, in the
/// order that it was given.
class Capture {
 public:
  /// For each stream, by its id, how many of its steps some point follows.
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

  /// Only the first reason counts.
  void spoil(std::string_view reason) {
    if (!spoilt_) spoilt_ = reason;
  }
  bool open() const { return open_; }
  /// Gives the reason if it has failed.
  std::optional<std::string> end() {
    open_ = false;
    for (auto& [stream, past] : pasts_) {
      if (pasts_[origin_][stream] != past[stream]) spoil("a stream that joined it was not waited for");
    }
    return spoilt_;
  }

  const std::vector<Scheduler::Step>& steps() const { return steps_; }

  void set_unattended() { unattended_ = true; }
  bool unattended() const { return unattended_; }

 private:
  static inline constinit std::atomic<std::uint64_t> captures_begun = 0;

  std::uint64_t id_ = ++captures_begun;
  std::uint64_t origin_;
  std::vector<Scheduler::Step> steps_;
  std::map<std::uint64_t, Past> pasts_;
  std::optional<std::string> spoilt_;
  bool open_ = true;
  bool unattended_ = false;
};

}  // namespace twinmem::detail
