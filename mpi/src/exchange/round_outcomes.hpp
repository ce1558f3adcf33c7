#pragma once

#include <atomic>
#include <cstdint>

#include "comm/calls.hpp"
#include "comm/failure.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

/// Records which rounds of one exchange are right, and why the others are wrong. Streams and events keep this
/// object after the exchange has been freed. One thread at a time changes it, and any thread may read it.
class RoundOutcomes final : public FallibleWork {
 public:
  /// Records that the rounds up to this one have received the right data from every peer.
  void set_complete(std::uint64_t rounds) noexcept { complete_ = rounds; }
  std::uint64_t complete() const noexcept { return complete_; }
  /// Records that every round that is not complete is wrong. Call it once, before any stream is allowed to go
  /// on.
  void fail(const Failure& failure) noexcept {
    failure_ = failure;
    failed_ = true;
  }
  /// Throws `PeerFailed` if a round is wrong. The failure then counts as reported to the program.
  void throw_if_failed() const {
    if (!failed_) return;
    runtime().streams.failures().set_reported(*this);
    throw_failure();
  }
  /// Sets the function that a wait calls before it trusts the outcomes. No round may have been queued yet.
  void set_poll(Poll function) noexcept { poll_ = function; }

  Outcome outcome_of(std::uint64_t round) const noexcept override {
    const bool has_failed = failed_;  // This is read first, since `complete_` is final once it is set.
    if (round <= complete_) return Outcome::Right;
    return has_failed ? Outcome::Wrong : Outcome::Unknown;
  }
  Poll poll() const noexcept override { return poll_; }
  std::string_view cause() const noexcept override { return failure_.cause(); }
  [[noreturn]] void throw_failure() const override { throw PeerFailed(failure_); }

 private:
  std::atomic<std::uint64_t> complete_ = 0;
  std::atomic<bool> failed_ = false;
  Failure failure_;
  Poll poll_ = nullptr;
};

}  // namespace twinmem::mpi::detail
