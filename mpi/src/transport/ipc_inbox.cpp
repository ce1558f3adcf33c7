#include "transport/ipc_inbox.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "comm/sparse_exchange.hpp"
#include "core/types.hpp"
#include "transport/ipc_memory.hpp"

namespace twinmem::mpi::detail {
namespace {

/// A rank's shared host memory starts with this block. A `PeerSlot` for each peer follows, and then come the
/// inboxes of the peers with host fields.
struct alignas(message_alignment) ControlBlock {
  Flag rounds_begun;
  Flag aborted;  ///< is set once this rank's stream must signal no more rounds
  Flag stopped;  ///< is set once `failure` says why this rank has stopped
  Failure failure;
};

/// A peer raises these flags, one in even rounds and one in odd rounds. A graph cannot choose a flag by the
/// round, so the stream waits for both. This rank's signalling kernel therefore sets the flag that is out of
/// turn, and clears it for the next round.
struct alignas(64) PeerSlot {
  std::array<Flag, 2> flags;
};

/// Tells a peer where to write.
struct InboxAddress {
  IpcHandle memory;
  std::size_t slot;
  std::size_t offset;  ///< is that of the inbox, in the host memory or the device memory
};

ControlBlock& control_block_in(std::byte* host) { return *reinterpret_cast<ControlBlock*>(host); }
std::span<PeerSlot> slots_in(std::byte* host, std::size_t count) {
  return {reinterpret_cast<PeerSlot*>(host + sizeof(ControlBlock)), count};
}

class InboxConnection final : public Connection {
 public:
  explicit InboxConnection(ConnectionContext& context) : Connection(context) { set_needs({.poll = true}); }

  void prepare(const Messages& messages) override {
    std::vector<int> ranks(messages.peers.size());
    std::ranges::transform(messages.peers, ranks.begin(), &PeerMessages::rank);
    map_peers(messages.peers,
              neighbour_exchange(*context().binding, ranks, allocate_inboxes(messages.peers)));
  }

  void send(std::size_t chunk, StreamBatch& batch) override {
    if (chunk != 0) return;
    communication().signal_round(
        {reinterpret_cast<std::uint64_t*>(rounds_on_device_.data()), &own().rounds_begun, &own().aborted,
         reinterpret_cast<const DoubleBufferedFlag*>(flag_addresses_.data()), slots_.size()},
        batch.flush().native);
    if (context().mode.driver == DriverKind::Host) ++rounds_queued_by_host_driver_;
  }

  void receive(std::size_t chunk, StreamBatch& batch) override {
    if (chunk != 0) return;
    for (PeerSlot& slot : slots_) {
      for (Flag& flag : slot.flags) batch.add({StreamMemOp::Kind::Await, &flag});
    }
  }

  Progress poll() override {
    const std::uint64_t begun = rounds_begun();
    std::uint64_t complete = begun;
    for (const Peer& peer : peers_) complete = std::min(complete, read_flag(peer.control().rounds_begun));
    return {begun, complete, complete == begun ? Progress::all_chunks : 0};
  }

  void list_awaited(std::vector<Envelope>& awaited) override {
    for (const Peer& peer : peers_) {
      if (read_flag(peer.control().rounds_begun) < rounds_begun())
        awaited.push_back({peer.rank, context().tag});
    }
  }

  const Failure* failure(std::uint64_t round) const override {
    for (const Peer& peer : peers_) {
      const ControlBlock& theirs = peer.control();
      if (read_flag(theirs.stopped) != 0 && theirs.failure.misses(round)) return &theirs.failure;
    }
    return nullptr;
  }

  void shut_down(const Failure& cause) noexcept override {
    own().failure = cause;
    write_flag(own().stopped, Flag{1});
    if (cause.aborted) write_flag(own().aborted, Flag{1});
  }

  void abort() noexcept override {
    for (PeerSlot& slot : slots_) std::ranges::for_each(slot.flags, abort_waits_on);
  }

  bool try_release(const ReleaseLimits& /*limits*/, bool /*peers_have_shut_down*/) noexcept override {
    flag_addresses_.release_idle();
    rounds_on_device_.release_idle();
    peers_.clear();
    memory_.reset();
    return true;
  }

 private:
  struct Peer {
    int rank;
    std::unique_ptr<IpcMapping> memory;

    const ControlBlock& control() const { return control_block_in(memory->host()); }
  };

  ControlBlock& own() const { return control_block_in(memory_->host()); }

  /// A host driver waits for the peers as soon as it has queued a round, before its own stream has begun it.
  std::uint64_t rounds_begun() const {
    return std::max(rounds_queued_by_host_driver_, read_flag(own().rounds_begun));
  }

  /// Allocates the control block and the inboxes, and returns each peer's address in them.
  std::vector<InboxAddress> allocate_inboxes(std::span<const PeerMessages> peers) {
    std::size_t host_bytes =
        round_up(sizeof(ControlBlock) + (peers.size() * sizeof(PeerSlot)), message_alignment);
    std::size_t device_bytes = 0;
    std::vector<InboxAddress> addresses;
    for (const PeerMessages& peer : peers) {
      std::size_t& end = peer.either_has_host_fields ? host_bytes : device_bytes;
      addresses.push_back({{}, addresses.size(), end});
      end += BufferRotation::buffers * peer.in.buffer_stride;
    }
    memory_ = IpcAllocation::create(host_bytes, device_bytes, context().device);
    if (!memory_) {
      throw_out_of_memory({MemoryType::Pinned, host_bytes},
                          fmt::format("cannot share {} of pinned memory with the node's other ranks",
                                      format_bytes(host_bytes)));
    }
    own() = {};
    slots_ = slots_in(memory_->host(), peers.size());
    std::ranges::fill(slots_, PeerSlot{});
    for (std::size_t i = 0; i < peers.size(); ++i) {
      addresses[i].memory = memory_->handle();
      std::byte* const inboxes = peers[i].either_has_host_fields ? memory_->host() : memory_->device();
      context().bases[peers[i].in.base] = inboxes + addresses[i].offset;
    }
    return addresses;
  }

  void map_peers(std::span<const PeerMessages> peers, std::span<const InboxAddress> addresses) {
    std::vector<DoubleBufferedFlag> flag_addresses;
    for (std::size_t i = 0; i < peers.size(); ++i) {
      const auto& [handle, slot, offset] = addresses[i];
      const bool writes_to_device = !peers[i].either_has_host_fields && peers[i].out.bytes != 0;
      std::unique_ptr<IpcMapping> memory = IpcMapping::open(handle, writes_to_device, context().device);
      if (!memory) {
        throw Error(
            fmt::format("cannot map the buffers of rank {}; set TWINMEM_TRANSPORT=staged", peers[i].rank));
      }
      if (peers[i].out.bytes != 0)
        context().bases[peers[i].out.base] = (writes_to_device ? memory->device() : memory->host()) + offset;
      flag_addresses.push_back(
          {slots_[i].flags.data(), slots_in(memory->host(), slot + 1).back().flags.data()});
      peers_.push_back({peers[i].rank, std::move(memory)});
    }
    flag_addresses_ = upload_to_scratch(std::as_bytes(std::span(flag_addresses)), context().device);
    rounds_on_device_ = upload_to_scratch(std::vector<std::byte>(sizeof(std::uint64_t)), context().device);
    context().rounds_on_device = reinterpret_cast<const std::uint64_t*>(rounds_on_device_.data());
    context().rounds_on_host = &own().rounds_begun;
  }

  std::unique_ptr<IpcAllocation> memory_;
  std::span<PeerSlot> slots_;
  std::vector<Peer> peers_;
  ScratchMemory flag_addresses_;  // It tells the signalling kernel which flags to raise.
  ScratchMemory rounds_on_device_;
  std::uint64_t rounds_queued_by_host_driver_ = 0;
};

}  // namespace

void lay_out_inboxes(Messages& messages, std::size_t& next_base) {
  for (PeerMessages& peer : messages.peers) {
    for (MessageLayout* message : {&peer.out, &peer.in}) {
      message->base = next_base++;
      message->buffer_stride = round_up(message->bytes, message_alignment);
    }
  }
}

std::unique_ptr<Connection> make_inbox_connection(ConnectionContext& context) {
  return std::make_unique<InboxConnection>(context);
}

}  // namespace twinmem::mpi::detail
