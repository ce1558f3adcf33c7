#include "transport/ipc_flags.hpp"

#include <algorithm>

#include "comm/keep_for_ever.hpp"

namespace twinmem::mpi::detail {

OutboxFlags::~OutboxFlags() {
  while (!theirs_.empty()) close(theirs_.begin()->first);
  if (!own_) return;
  // If this rank's device has failed, its peers' devices must still go on, and their hosts must hear of it.
  SharedOutboxFlags& flags = SharedOutboxFlags::in(*own_);
  Flag first_lost = latest_ + 1;
  for (std::size_t outbox = 0; outbox < max_outboxes; ++outbox) {
    if (read_flag(flags.packed[outbox]) < raised_[outbox]) first_lost = std::min(first_lost, raised_[outbox]);
  }
  if (first_lost > latest_) return;
  write_flag(flags.first_lost, first_lost);
  for (Flag& flag : flags.packed) write_flag(flag, latest_);
  keep_for_ever(std::move(own_));  // in case the stream does run
}

void OutboxFlags::close(int rank) noexcept {
  const auto peer = theirs_.extract(rank);
  if (!peer) return;
  peer.mapped()->close();
  disown(*peer.mapped());
}

SharedHandle OutboxFlags::offer() {
  if (!own_ && has_flags(device_)) own_ = SharedPages::create(sizeof(SharedOutboxFlags), device_);
  return own_ ? own_->handle() : SharedHandle{};
}

bool OutboxFlags::open(int rank, const SharedHandle& handle) {
  close(rank);
  std::unique_ptr<SharedPages> flags =
      own_ && handle != SharedHandle{} ? SharedPages::open(handle, device_) : nullptr;
  if (flags) theirs_.emplace(rank, std::make_shared<PeerFlags>(rank, std::move(flags)));
  return shared_with(rank);
}

Flag OutboxFlags::raise(std::size_t outbox, const StreamRef& stream) {
  const FlagStep step = {FlagStep::Kind::Set, &SharedOutboxFlags::in(*own_).packed.at(outbox), ++latest_};
  use_flags({&step, 1}, stream);
  return raised_.at(outbox) = step.value;
}

FlagStep OutboxFlags::wait_for(int rank, std::size_t outbox, Flag value, const StreamRef& stream) {
  const std::shared_ptr<PeerFlags>& peer = theirs_.at(rank);
  const FlagStep step = peer->wait_for(outbox, value);
  add_round(peer, value, stream);
  return step;
}

}  // namespace twinmem::mpi::detail
