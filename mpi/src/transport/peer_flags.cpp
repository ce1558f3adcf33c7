#include "transport/peer_flags.hpp"

#include <algorithm>

namespace twinmem::mpi::detail {

PeerFlags::PeerFlags(int rank, std::unique_ptr<SharedPages> pages)
    : failure_(Failure::of(rank, "a peer's device failed before it had packed its part of an exchange")),
      pages_(std::move(pages)) {}

FlagStep PeerFlags::wait_for(std::size_t outbox, Flag value) {
  const std::scoped_lock lock(mutex_);
  awaited_.at(outbox) = std::max(awaited_.at(outbox), value);
  outboxes_used_ = std::max(outboxes_used_, outbox + 1);
  return {FlagStep::Kind::Await, &SharedOutboxFlags::in(*pages_).packed.at(outbox), value};
}

void PeerFlags::close() noexcept {
  std::unique_ptr<SharedPages> unmapped;  // after the lock has gone, since unmapping calls the driver
  const std::scoped_lock lock(mutex_);
  first_lost_ = read_flag(SharedOutboxFlags::in(*pages_).first_lost);
  unmapped = std::move(pages_);
}

FallibleWork::Outcome PeerFlags::outcome_of(std::uint64_t round) const noexcept {
  const std::scoped_lock lock(mutex_);
  bool packed = true;
  Flag first_lost = first_lost_;
  if (pages_) {
    const SharedOutboxFlags& flags = SharedOutboxFlags::in(*pages_);
    for (std::size_t outbox = 0; outbox < outboxes_used_; ++outbox)
      packed = packed && (awaited_[outbox] > round || read_flag(flags.packed[outbox]) >= awaited_[outbox]);
    first_lost = read_flag(flags.first_lost);  // last, since the peer writes it before it raises the flags
  }
  if (first_lost != 0 && round >= first_lost) return Outcome::Wrong;
  return packed ? Outcome::Right : Outcome::Unknown;
}

}  // namespace twinmem::mpi::detail
