#include "channel/ipc_outboxes.hpp"

#include <fmt/core.h>

#include <mutex>
#include <utility>

#include "comm/tags.hpp"
#include "services/streams.hpp"

namespace twinmem::mpi::detail {

void Outboxes::add_peer(int rank) {
  // A peer may exit after MPI_Finalize, so no kernel may still be reading its memory.
  static std::once_flag watching;
  std::call_once(watching, at_mpi_finalize, []() noexcept { or_warn("MPI_Finalize", [] { wait_for({}); }); });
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
  std::bitset<max_outboxes> lent;
  for (const auto& peer : peers_) lent |= peer.second.lent;
  // The newest first: it is at least as large as any that was free when it was made.
  for (std::size_t outbox = outboxes_->size(); outbox-- > 0;) {
    if (!lent[outbox] && (*outboxes_)[outbox].bytes() >= bytes) return outbox;
  }
  if (outboxes_->size() == max_outboxes)
    throw Error("twinmem: a plan has run out of IPC buffers; make a new one");
  outboxes_->emplace_back(bytes, device_, true);
  return outboxes_->size() - 1;
}

Notice Outboxes::notice(int rank, std::size_t outbox, std::size_t offset) {
  return {outbox, offset, outbox == Notice::nothing ? SharedHandle{} : (*outboxes_)[outbox].handle(),
          std::exchange(peers_.at(rank).finished, {})};
}

std::byte* Outboxes::read(int rank, const Notice& notice) {
  Peer& peer = peers_.at(rank);
  peer.lent &= ~notice.finished;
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

void Outboxes::reset() noexcept {
  for (auto& peer : peers_) {
    peer.second.lent.reset();
    peer.second.finished.reset();
  }
}

}  // namespace twinmem::mpi::detail
