#pragma once

#include <atomic>
#include <cstdint>

#include "comm/failure.hpp"
#include "services/failures.hpp"

namespace twinmem::mpi::detail {

/// Which rounds of one bound exchange are right, and why the others are wrong. Streams and events keep it
/// after the exchange's buffers have gone. One thread at a time changes it, and any thread may read it.
class RoundOutcomes final : public FallibleWork {
 public:
  /// The rounds up to this one have received the right data from every peer.
  void set_complete(std::uint64_t rounds) noexcept { complete_ = rounds; }
  std::uint64_t complete() const noexcept { return complete_; }
  /// Every round that is not complete is wrong. Call it once, before any stream is allowed to go on.
  void fail(const Failure& failure) noexcept {
    failure_ = failure;
    failed_ = true;
  }
  bool failed() const noexcept { return failed_; }
  /// Call it before any round is queued.
  void set_poll(Poll function) noexcept { poll_ = function; }

  Outcome outcome_of(std::uint64_t round) const noexcept override {
    const bool has_failed = failed_;  // read first, since `complete_` is final once it is set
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
