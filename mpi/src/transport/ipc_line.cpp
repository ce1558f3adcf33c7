// A bound exchange between ranks on one node, with no host in the way. A sender packs into its receiver's
// inbox and raises a flag on the receiver's board, on which that rank's stream waits.
//
// Rounds take turns among three copies of an inbox. Each rank signals to every peer in each round, whether it
// has data for it or not, so a rank that has begun round n knows that its peers have begun n - 1, and have
// unpacked n - 2. The copy for round n + 1 is therefore free even if round n never ends. A rank that gives up
// stops counting rounds, so its stream writes only that copy, and spoils nothing that a peer still needs.
#include "transport/ipc_line.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>
#include <twinmem/error.hpp>

#include "comm/discovery.hpp"
#include "services/boxes.hpp"
#include "services/scratch.hpp"
#include "services/sharing.hpp"

namespace twinmem::mpi::detail {
namespace {

/// The start of a rank's shared pages. A `Slot` for each peer follows, and then the inboxes that a host must
/// reach.
struct alignas(message_alignment) Board {
  Flag begun;   ///< rounds
  Flag halted;  ///< this rank has given up, so its stream signals no more rounds
  Flag ended;   ///< `failure` says why
  Failure failure;
};

struct alignas(message_alignment) Slot {
  std::array<Flag, 2> gate;
  Flag mapped;  ///< the peer has this rank's device inboxes open
};

/// Where a peer is to write.
struct Invitation {
  SharedHandle pages;
  SharedHandle device_inboxes;
  std::size_t slot;
  std::size_t inbox;  ///< its offset in whichever of the two it is
};

Board& board_of(const SharedPages& pages) { return *reinterpret_cast<Board*>(pages.data()); }
Slot& slot_of(const SharedPages& pages, std::size_t slot) {
  return reinterpret_cast<Slot*>(pages.data() + sizeof(Board))[slot];
}

class IpcLine final : public Line {
 public:
  explicit IpcLine(int device) : device_(device) {}

  /// Makes the board and the inboxes.
  std::vector<Invitation> invite(std::span<const Route> routes, Wiring& wiring) {
    std::size_t host_bytes = sizeof(Board) + (routes.size() * sizeof(Slot));
    std::size_t device_bytes = 0;
    std::vector<Invitation> invitations;
    for (const Route& route : routes) {
      std::size_t& end = route.host_fields ? host_bytes : device_bytes;
      invitations.push_back({{}, {}, invitations.size(), end});
      end += Turn::lists * route.in.to_next_copy;
    }
    if (device_bytes != 0) inboxes_ = DeviceBuffer(device_bytes, device_, true);
    pages_ = SharedPages::create(host_bytes, device_);
    if (!pages_)
      throw OutOfMemory(
          fmt::format("cannot share {} of pinned memory with the node's other ranks", readable(host_bytes)));
    slots_ = routes.size();
    for (std::size_t i = 0; i < routes.size(); ++i) {
      invitations[i].pages = pages_->handle();
      invitations[i].device_inboxes = inboxes_.handle();
      wiring.bases[routes[i].in.base] =
          (routes[i].host_fields ? pages_->data() : inboxes_.data()) + invitations[i].inbox;
    }
    return invitations;
  }

  /// Opens the peers'.
  void accept(std::span<const Route> routes, std::span<const Invitation> invitations, Wiring& wiring) {
    std::vector<Gate> gates;
    for (std::size_t i = 0; i < routes.size(); ++i) {
      const Peer& peer = open(routes[i], invitations[i]);
      std::byte* const inboxes = routes[i].host_fields ? peer.pages->data() : peer.inboxes.get();
      if (inboxes != nullptr) wiring.bases[routes[i].out.base] = inboxes + invitations[i].inbox;
      gates.push_back({slot_of(*pages_, i).gate.data(), peer.slot->gate.data()});
    }
    gates_ = ScratchMemory::uploaded(std::as_bytes(std::span(gates)), device_);
    rounds_ = ScratchMemory::uploaded(std::array<std::byte, sizeof(std::uint64_t)>{}, device_);
    wiring.turns_on_device = reinterpret_cast<const std::uint64_t*>(rounds_.data());
    wiring.turns_on_host = &board().begun;
  }

  /// Every peer has accepted.
  void seal() { pages_->seal(); }

  void send(std::size_t chunk, Feed& feed) override {
    if (chunk != 0) return;
    launch_signal({reinterpret_cast<std::uint64_t*>(rounds_.data()), &board().begun, &board().halted,
                   reinterpret_cast<const Gate*>(gates_.data()), slots_},
                  feed.stream());
  }

  void receive(std::size_t chunk, Feed& feed) override {
    for (std::size_t slot = 0; chunk == 0 && slot < slots_; ++slot) {
      for (Flag& flag : slot_of(*pages_, slot).gate) feed.add({FlagStep::Kind::Await, &flag});
    }
  }

  Care care() const override { return Care::Watch; }

  Progress serve() override {
    const std::uint64_t begun = read_flag(board().begun);
    Progress progress = {begun, begun};
    for (const Peer& peer : peers_)
      progress.over = std::min(progress.over, read_flag(board_of(*peer.pages).begun));
    return progress;
  }

  std::vector<int> awaited() override {
    std::vector<int> ranks;
    for (const Peer& peer : peers_) {
      if (read_flag(board_of(*peer.pages).begun) < read_flag(board().begun)) ranks.push_back(peer.rank);
    }
    return ranks;
  }

  const Failure* absence_from(std::uint64_t round) const override {
    for (const Peer& peer : peers_) {
      const Board& theirs = board_of(*peer.pages);
      if (read_flag(theirs.ended) != 0 && theirs.failure.misses(round)) return &theirs.failure;
    }
    return nullptr;
  }

  void tell(const Failure& failure) noexcept override {
    board().failure = failure;
    write_flag(board().ended, Flag{1});
    if (failure.gave_up) write_flag(board().halted, Flag{1});
  }

  void let_go() noexcept override {
    for (std::size_t slot = 0; slot < slots_; ++slot)
      std::ranges::for_each(slot_of(*pages_, slot).gate, let_go_of);
  }

  bool detach() noexcept override {
    for (Peer& peer : peers_) {
      peer.inboxes.reset();
      write_flag(peer.slot->mapped, Flag{0});
    }
    peers_.clear();
    for (std::size_t slot = 0; slot < slots_; ++slot) {
      if (read_flag(slot_of(*pages_, slot).mapped) != 0) return false;
    }
    return true;
  }

 private:
  struct Peer {
    int rank;
    std::unique_ptr<SharedPages> pages;
    Slot* slot;  ///< this rank's, there
    PeerMapping inboxes = {};
  };

  Board& board() const { return board_of(*pages_); }

  const Peer& open(const Route& route, const Invitation& invitation) {
    const auto refuse = [&] {
      throw Error(fmt::format("cannot map the buffers of rank {}; set TWINMEM_TRANSPORT=staged", route.rank));
    };
    std::unique_ptr<SharedPages> pages = SharedPages::open(invitation.pages, device_);
    if (!pages) refuse();
    Slot* const slot = &slot_of(*pages, invitation.slot);
    Peer& peer = peers_.emplace_back(Peer{route.rank, std::move(pages), slot});
    if (route.host_fields || route.out.bytes == 0) return peer;
    write_flag(slot->mapped, Flag{1});
    peer.inboxes = map_peer_buffer(invitation.device_inboxes, device_);
    if (!peer.inboxes) refuse();
    return peer;
  }

  int device_;
  std::unique_ptr<SharedPages> pages_;
  std::size_t slots_ = 0;
  DeviceBuffer inboxes_;
  std::vector<Peer> peers_;
  ScratchMemory gates_;
  ScratchMemory rounds_;
};

}  // namespace

void lay_out_for_ipc_line(Traffic& traffic, std::size_t& next_base) {
  for (Route& route : traffic.routes) {
    for (MessageLayout* message : {&route.out, &route.in}) {
      message->base = next_base++;
      message->to_next_copy = round_up(message->bytes, message_alignment);
    }
  }
}

void wire_ipc_line(const ChannelContext& context, const Traffic& traffic, Wiring& wiring) {
  std::vector<int> ranks(traffic.routes.size());
  std::ranges::transform(traffic.routes, ranks.begin(), &Route::rank);
  // The wiring has it from the start: whatever fails, its memory must outlast the peers' mappings.
  IpcLine* line = nullptr;
  if (!ranks.empty()) {
    auto made = std::make_unique<IpcLine>(context.device);
    line = made.get();
    wiring.lines.push_back(std::move(made));
  }
  const std::vector<Invitation> own =
      line == nullptr ? std::vector<Invitation>() : line->invite(traffic.routes, wiring);
  const std::vector<Invitation> theirs = swap_with(context.comm, ranks, own);
  if (line != nullptr) line->accept(traffic.routes, theirs, wiring);
  checkpoint(context.comm);
  if (line != nullptr) line->seal();
}

}  // namespace twinmem::mpi::detail
