#include "transport/ipc_outboxes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "comm/tags.hpp"
#include "services/streams.hpp"

namespace twinmem::mpi::detail {

void Outboxes::add_peer(int rank) {
  // A peer may exit after MPI_Finalize, so no kernel may still be reading its memory.
  at_mpi_finalize(FinalizeStep::WaitForKernels,
                  []() noexcept { or_warn("MPI_Finalize", [] { wait_for({}); }); });
  close_.requests().reserve(2 * (peers_.size() + 1));
  peers_[rank];
}

Outboxes::~Outboxes() {
  for (auto& peer : peers_) peer.second.mappings.clear();
  const bool told = mpi_running() && or_warn("destroying a plan", [&] {
                      for (const auto& peer : peers_) {
                        close_.requests().send(comm_, {}, peer.first, tag_of(ControlTag::Unmapped));
                        close_.requests().receive(comm_, {}, peer.first, tag_of(ControlTag::Unmapped));
                      }
                    });
  if (!told) close_.never_finish();
  close_.keep(std::move(outboxes_));
}

std::size_t Outboxes::claim(std::size_t bytes) {
  std::vector<DeviceBuffer>& outboxes = *outboxes_;
  OutboxSet taken = retired_;
  for (const auto& peer : peers_) taken |= peer.second.lent;
  OutboxSet too_small;
  for (std::size_t outbox = 0; outbox < outboxes.size(); ++outbox) {
    if (taken[outbox]) continue;
    if (outboxes[outbox].bytes() >= bytes) return outbox;
    too_small.set(outbox);
  }
  retired_ |= too_small;
  for (auto& peer : peers_) peer.second.news.retired |= too_small & peer.second.mapped;
  free_retired();

  const auto place =
      static_cast<std::size_t>(std::ranges::find(outboxes, 0U, &DeviceBuffer::bytes) - outboxes.begin());
  if (place == max_outboxes) throw Error("twinmem: a plan has run out of IPC buffers; make a new one");
  if (place == outboxes.size()) outboxes.emplace_back();
  outboxes[place] = DeviceBuffer(bytes, device_, true);
  return place;
}

void Outboxes::free_retired() noexcept {
  OutboxSet closed = retired_;
  for (const auto& peer : peers_) closed &= ~peer.second.mapped;
  for (std::size_t outbox = 0; outbox < outboxes_->size(); ++outbox) {
    if (closed[outbox]) (*outboxes_)[outbox] = {};
  }
  retired_ &= ~closed;
}

Notice Outboxes::notice(int rank, std::size_t outbox, std::size_t offset) {
  return {outbox, offset, outbox == Notice::nothing ? SharedHandle{} : (*outboxes_)[outbox].handle(),
          std::exchange(peers_.at(rank).news, {})};
}

std::byte* Outboxes::read(int rank, const Notice& notice) {
  Peer& peer = peers_.at(rank);
  peer.lent &= ~notice.news.finished;
  if (notice.news.retired.any()) {
    std::erase_if(peer.mappings, [&](const auto& mapping) { return notice.news.retired[mapping.first]; });
    peer.news.closed |= notice.news.retired;
  }
  if (notice.news.closed.any()) {
    peer.mapped &= ~notice.news.closed;
    free_retired();
  }
  if (notice.outbox == Notice::nothing) return nullptr;
  auto found = peer.mappings.find(notice.outbox);
  if (found == peer.mappings.end()) {
    PeerMapping memory = map_peer_buffer(notice.handle, device_);
    if (memory == nullptr) {
      throw Error(
          fmt::format("twinmem: cannot map the halo buffer of rank {}; set TWINMEM_TRANSPORT=staged", rank));
    }
    found = peer.mappings.emplace(notice.outbox, std::move(memory)).first;
  }
  return found->second.get() + notice.offset;
}

void Outboxes::keep_only(std::span<const int> ranks) noexcept {
  for (auto& [rank, peer] : peers_) {
    peer.current = std::ranges::binary_search(ranks, rank);
    if (!peer.current) peer.mappings.clear();
  }
}

void Outboxes::reset() noexcept {
  for (auto& [rank, peer] : peers_) {
    peer.lent.reset();
    peer.news.finished.reset();
    if (peer.current) continue;
    peer.mapped.reset();
    peer.news = {};
  }
  free_retired();
}

}  // namespace twinmem::mpi::detail
