#include "transport/ipc_outboxes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "comm/tags.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

void Outboxes::add_peer(int rank) {
  // A peer may exit after `MPI_Finalize`, so no kernel may still be reading its memory by then.
  at_mpi_finalize(FinalizeStep::WaitForKernels,
                  []() noexcept { or_warn("MPI_Finalize", [] { runtime().streams.wait_all(); }); });
  unmapped_messages_.reserve(2 * (peers_.size() + 1));
  peers_[rank];
}

std::size_t Outboxes::acquire(std::size_t bytes) {
  OutboxSet taken = outgrown_;
  for (const auto& peer : peers_) taken |= peer.second.reading;
  OutboxSet too_small;
  for (std::size_t outbox = 0; outbox < outboxes_.size(); ++outbox) {
    if (taken[outbox]) continue;
    if (outboxes_[outbox].bytes() >= bytes) return outbox;
    too_small.set(outbox);
  }
  outgrown_ |= too_small;
  for (auto& peer : peers_) peer.second.updates.outgrown |= too_small & peer.second.mapped;
  free_outgrown();

  const auto place =
      static_cast<std::size_t>(std::ranges::find(outboxes_, 0U, &IpcDeviceBuffer::bytes) - outboxes_.begin());
  if (place == max_outboxes) throw Error("twinmem: a plan has run out of IPC buffers; make a new one");
  if (place == outboxes_.size()) outboxes_.emplace_back();
  outboxes_[place] = IpcDeviceBuffer(bytes, device_);
  return place;
}

void Outboxes::free_outgrown() noexcept {
  OutboxSet unmapped = outgrown_;
  for (const auto& peer : peers_) unmapped &= ~peer.second.mapped;
  for (std::size_t outbox = 0; outbox < outboxes_.size(); ++outbox) {
    if (unmapped[outbox]) outboxes_[outbox] = {};
  }
  outgrown_ &= ~unmapped;
  has_dropped_memory_ |= unmapped.any();
}

OutboxMessage Outboxes::message_for(int rank, std::size_t outbox, std::size_t offset) {
  Peer& peer = peers_.at(rank);
  OutboxMessage message = {outbox, offset, {}, std::exchange(peer.updates, {})};
  if (outbox == OutboxMessage::no_outbox) return message;
  peer.reading.set(outbox);
  peer.mapped.set(outbox);
  message.handle = outboxes_[outbox].handle();
  return message;
}

std::byte* Outboxes::accept(int rank, const OutboxMessage& message) {
  Peer& peer = peers_.at(rank);
  const OutboxUpdates& updates = message.updates;
  peer.reading &= ~updates.read;
  if (updates.outgrown.any()) {
    std::erase_if(peer.mappings, [&](const auto& mapping) { return updates.outgrown[mapping.first]; });
    peer.updates.unmapped |= updates.outgrown;
    has_dropped_memory_ = true;
  }
  if (updates.unmapped.any()) {
    peer.mapped &= ~updates.unmapped;
    free_outgrown();
  }
  if (message.outbox == OutboxMessage::no_outbox) return nullptr;
  auto found = peer.mappings.find(message.outbox);
  if (found == peer.mappings.end()) {
    IpcDeviceMapping memory(message.handle, device_);
    if (memory.data() == nullptr) {
      throw Error(
          fmt::format("twinmem: cannot map the halo buffer of rank {}; set TWINMEM_TRANSPORT=staged", rank));
    }
    found = peer.mappings.emplace(message.outbox, std::move(memory)).first;
  }
  return found->second.data() + message.offset;
}

void Outboxes::unmap_all_but(std::span<const int> ranks) noexcept {
  std::erase_if(peers_, [](const auto& peer) { return !peer.second.agreed; });
  for (auto& [rank, peer] : peers_) {
    if (!std::ranges::binary_search(ranks, rank)) peer.mappings.clear();
  }
}

void Outboxes::reset(std::span<const int> ranks) noexcept {
  for (auto& [rank, peer] : peers_) {
    peer.reading.reset();
    peer.updates.read.reset();
    if (std::ranges::binary_search(ranks, rank)) {
      peer.agreed = true;
    } else {
      peer.mapped.reset();
      peer.updates = {};
    }
  }
  free_outgrown();
}

void Outboxes::post_receives() {
  for (const auto& peer : peers_)
    unmapped_messages_.receive(comm_->get(), {}, peer.first, tag_of(ControlTag::Unmapped));
}

void Outboxes::begin_release() noexcept {
  std::erase_if(peers_, [](const auto& peer) { return !peer.second.agreed; });
  const bool can_hear =
      peers_.empty() || (mpi_running() && or_warn("destroying a plan", [&] { post_receives(); }));
  state_ = can_hear ? State::Closed : State::NeverFreed;
}

bool Outboxes::try_release(const ReleaseLimits& limits) noexcept {
  if (peers_.empty() && outboxes_.empty()) return true;
  for (auto& [rank, peer] : peers_) {
    std::erase_if(peer.mappings, [&](const auto& mapping) {
      return limits.may_wait_for_device || !mapping.second.destruction_waits_for_device();
    });
    if (!peer.mappings.empty()) return false;
  }
  if (!limits.may_call_mpi) return false;
  if (state_ == State::Closed) {
    const bool told = or_warn("destroying a plan", [&] {
      for (const auto& peer : peers_)
        unmapped_messages_.send(comm_->get(), {}, peer.first, tag_of(ControlTag::Unmapped));
    });
    state_ = told ? State::Unmapped : State::NeverFreed;
  }
  return state_ == State::Unmapped && unmapped_messages_.are_over(true) &&
         (limits.may_wait_for_device ||
          std::ranges::none_of(outboxes_, &IpcDeviceBuffer::destruction_waits_for_device));
}

}  // namespace twinmem::mpi::detail
