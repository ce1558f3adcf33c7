// The `ipc` transport lets the kernels of one node's ranks use each other's device memory.
//
// In a plain exchange, a sender packs into an outbox on its own device and sends a control message through
// MPI. The receiver's stream waits for the outbox's flag and unpacks straight from it, and the receiver's
// next control message returns the outbox. A bound exchange needs no control messages, and has the connection
// of ipc_inbox.hpp.
#include <algorithm>
#include <utility>

#include "comm/sparse_exchange.hpp"
#include "transport/ipc_flags.hpp"
#include "transport/ipc_inbox.hpp"
#include "transport/ipc_trial.hpp"
#include "transport/round_requests.hpp"
#include "transport/transport.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Says what a rank can map of a peer's.
enum class IpcAccess : std::uint8_t { Nothing, DeviceMemory, DeviceMemoryAndFlags };

/// Holds what a plan's plain connections share. Each connection keeps it until its kernels have finished,
/// which may be after the plan has been destroyed.
struct IpcState {
  std::shared_ptr<Outboxes> outboxes;
  OutboxFlags flags;
  std::map<int, IpcAccess> access = {};  ///< has what both ranks of each pair can do
};

std::shared_ptr<IpcState> make_state(const TransportContext& context) {
  return {new IpcState{std::make_shared<Outboxes>(context.comm, context.device), OutboxFlags(context.device)},
          [](IpcState* state) {
            release_later(state->outboxes);
            delete state;
          }};
}

class OutboxConnection final : public Connection {
 public:
  OutboxConnection(ConnectionContext& context, std::shared_ptr<IpcState> state)
      : Connection(context), state_(std::move(state)) {}

  void prepare(const Messages& messages) override {
    // Waiting for the previous round would leave the device idle, so this returns what the round before it
    // read.
    unpacked_before_.wait();
    give_back(read_before_);
    std::swap(read_before_, read_);
    unpacked_before_ = context().last_unpack;

    messages_ = &messages;
    incoming_.resize(messages.peers.size());
    outgoing_.resize(messages.peers.size());
    read_.reserve(messages.peers.size());
    const auto lacks_flags = [&](const PeerMessages& peer) {
      return state_->access.at(peer.rank) != IpcAccess::DeviceMemoryAndFlags;
    };
    // If a peer cannot wait for this rank's flags, the host waits for the packing in its place.
    set_needs({.post = std::ranges::any_of(messages.peers, lacks_flags), .poll = true});
    if (messages.out.bytes == 0) return;
    outbox_ = state_->outboxes->acquire(messages.out.bytes);
    context().bases[messages.out.base] = state_->outboxes->data(outbox_);
  }

  void send(std::size_t chunk, StreamBatch& batch) override {
    if (chunk != 0 || needs().post) return;
    post_control_messages(messages_->out.bytes == 0 ? 0 : state_->flags.raise(outbox_, batch.flush()));
  }

  void post(std::size_t chunk) override {
    if (chunk == 0) post_control_messages(0);
  }

  void receive(std::size_t chunk, StreamBatch& batch) override {
    if (chunk != 0) return;
    for (std::size_t i = 0; i < incoming_.size(); ++i) {
      const PeerMessages& peer = messages_->peers[i];
      const OutboxMessage& message = incoming_[i];
      context().bases[peer.in.base] = state_->outboxes->accept(peer.rank, message);
      if (message.outbox == OutboxMessage::no_outbox) continue;
      read_.emplace_back(peer.rank, message.outbox);
      if (message.flag_value != 0)
        batch.add(state_->flags.make_wait_op(peer.rank, message.outbox, message.flag_value, batch.stream()));
    }
    context().has_outgrown_memory |= state_->outboxes->take_has_dropped_memory();
  }

  Progress poll() override { return requests_.poll(); }
  void list_awaited(std::vector<Envelope>& awaited) override { requests_.list_awaited(awaited); }

  void on_device_failure() noexcept override { state_->flags.end_peers_waits(); }

  void on_idle() override {
    give_back(read_before_);
    give_back(read_);
  }

  bool try_release(const ReleaseLimits& limits, bool peers_have_shut_down) noexcept override {
    state_.reset();
    return requests_.try_release(limits, peers_have_shut_down);
  }

 private:
  /// Each entry is a peer's rank and one of its outboxes.
  using PeerOutboxes = std::vector<std::pair<int, std::size_t>>;

  void give_back(PeerOutboxes& outboxes) const {
    for (const auto& [rank, outbox] : outboxes) state_->outboxes->finished_reading(rank, outbox);
    outboxes.clear();
  }

  void post_control_messages(Flag flag_value) {
    const Communicator& comm = context().comm;
    requests_.begin_round();
    for (std::size_t i = 0; i < incoming_.size(); ++i) {
      const PeerMessages& peer = messages_->peers[i];
      requests_.receives().receive(comm, writable_bytes_of(incoming_[i]), peer.rank, context().tag);
      const std::size_t outbox = peer.out.bytes == 0 ? OutboxMessage::no_outbox : outbox_;
      outgoing_[i] = state_->outboxes->message_for(peer.rank, outbox, peer.out.offset);
      outgoing_[i].flag_value = flag_value;
      requests_.sends().send(comm, writable_bytes_of(outgoing_[i]), peer.rank, context().tag);
    }
    requests_.end_chunk();
    requests_.end_sends();
  }

  std::shared_ptr<IpcState> state_;
  const Messages* messages_ = nullptr;
  std::size_t outbox_ = OutboxMessage::no_outbox;
  std::vector<OutboxMessage> outgoing_;
  std::vector<OutboxMessage> incoming_;
  RoundRequests requests_;
  PeerOutboxes read_;  // The latest round has read these.
  // The round before it has read these, in kernels that end at `unpacked_before_`.
  PeerOutboxes read_before_;
  SyncPoint unpacked_before_;
};

constexpr std::string_view advice_on_failure =
    "IPC could not be set up; under Slurm, let each rank see all of its node's GPUs, with --gpus-per-node "
    "in place of --gpus-per-task, or with srun --gres-flags=allow-task-sharing";

class IpcTransport final : public Transport {
 public:
  explicit IpcTransport(const TransportContext& context)
      : Transport(Route::Kind::Ipc), device_(context.device), state_(make_state(context)) {}
  IpcTransport(const IpcTransport&) = delete;
  IpcTransport& operator=(const IpcTransport&) = delete;
  ~IpcTransport() override {
    state_->outboxes->begin_release();
    state_->flags.disown_results();
  }

  Support supports(const PeerInfo& peer, DriverKind /*driver*/) const override {
    if (peer.is_self || !peer.both_have_devices() || peer.either_requests(TransportOption::Staged) ||
        peer.either_requests(TransportOption::Direct))
      return {false};
    if (peer.own.simulated != peer.theirs.simulated) return {false, "only one of the devices is simulated"};
    // If NCCL has given a reason for a peer on another node, that reason is the more useful one.
    if (!peer.on_one_node()) return {false, peer.why_not_preferred.empty() ? "it is on another node" : ""};
    return {true, "it is on this node, and each can read the other's device memory"};
  }

  std::map<int, Support> probe(Collective& collective, std::span<const PeerInfo> peers,
                               DriverKind driver) override {
    if (peers.empty()) return {};
    std::vector<int> ranks(peers.size());
    std::ranges::transform(peers, ranks.begin(), &PeerInfo::rank);
    const std::vector<IpcAccess> own = try_access(collective, ranks);
    const std::vector<IpcAccess> theirs = neighbour_exchange(collective, ranks, own);
    std::map<int, Support> refused;
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      const IpcAccess both = state_->access[ranks[i]] = std::min(own[i], theirs[i]);
      if (both == IpcAccess::Nothing) {
        refused[ranks[i]] = {false, std::string(advice_on_failure)};
      } else if (driver == DriverKind::Host) {
        state_->outboxes->add_peer(ranks[i]);
      } else if (both == IpcAccess::DeviceMemory) {
        refused[ranks[i]] = {false, "the two ranks cannot share host memory"};
      }
    }
    return refused;
  }

  void on_rebuild(RebuildStep step, std::span<const int> peers) noexcept override {
    step == RebuildStep::Begins ? state_->outboxes->unmap_all_but(peers) : state_->outboxes->reset(peers);
  }

  std::optional<WireFormat> fallback(const MessageProperties& properties) const override {
    // Only a stream can run an inbox's signalling kernel in order with the packing of host fields.
    if (properties.mode.driver == DriverKind::Stream) return std::nullopt;
    if (properties.mode.bound && state_->access.at(properties.rank) != IpcAccess::DeviceMemoryAndFlags)
      return WireFormat{};
    return fallback_unless_between_devices(properties);
  }

  WaitMeasure wait_measure(const ExchangeMode& mode) const override {
    if (!mode.bound) return WaitMeasure::HostOnly;
    return mode.driver == DriverKind::Stream ? WaitMeasure::Sampled : WaitMeasure::Timed;
  }

  void lay_out(Messages& messages, std::size_t& next_base) const override {
    if (messages.mode.bound) return lay_out_inboxes(messages, next_base);
    messages.out.base = next_base++;
    for (PeerMessages& peer : messages.peers) {
      messages.out.append(peer.out);
      peer.in.base = next_base++;  // An incoming message lies in its sender's outbox.
    }
  }

  std::unique_ptr<Connection> connect(ConnectionContext& context) override {
    if (context.mode.bound) return make_inbox_connection(context);
    return std::make_unique<OutboxConnection>(context, state_);
  }

 private:
  /// A rank lets each peer try to map these.
  struct Handles {
    TrialBuffer buffer;
    IpcHandle flags;
  };

  /// Returns what this rank can map of each peer's. Each peer is tried once.
  std::vector<IpcAccess> try_access(Collective& collective, std::span<const int> ranks) {
    const Handles own = {trial_buffer(device_), state_->flags.handle()};
    const std::vector<Handles> theirs = neighbour_exchange(collective, ranks, std::vector(ranks.size(), own));
    std::vector<IpcAccess> access;
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      if (!own_access_.contains(ranks[i])) {
        IpcAccess found = IpcAccess::Nothing;
        if (can_read(theirs[i].buffer, device_)) {
          found = state_->flags.open(ranks[i], theirs[i].flags) ? IpcAccess::DeviceMemoryAndFlags
                                                                : IpcAccess::DeviceMemory;
        }
        own_access_[ranks[i]] = found;
      }
      access.push_back(own_access_.at(ranks[i]));
    }
    return access;
  }

  int device_;
  std::shared_ptr<IpcState> state_;
  std::map<int, IpcAccess> own_access_;
};

}  // namespace

std::unique_ptr<Transport> make_ipc_transport(const TransportContext& context) {
  return std::make_unique<IpcTransport>(context);
}

bool any_plain_exchange_waits_on_a_stream() noexcept { return OutboxFlags::any_stream_may_wait(); }

bool free_unused_transport_memory() noexcept {
  unmap_trial_buffers();
  return free_unused_ipc_memory();
}

}  // namespace twinmem::mpi::detail
