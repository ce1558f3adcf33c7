#include "transport/nccl_connection.hpp"

#include <mutex>
#include <set>

#include <optional>
#include "comm/never_destroyed.hpp"

#include "core/runtime.hpp"
#include "transport/nccl_round_check.hpp"
#include "transport/round_requests.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Keeps a communicator that captured work uses for as long as the `Graph` lives. twinmem cannot see the end
/// of any other capture's graph, so there it keeps the communicator for ever.
void keep_for_replays(const std::shared_ptr<const void>& communicator) {
  struct InGraph final : GraphPart {
    std::shared_ptr<const void> communicator;
  };
  struct ForEver {
    std::mutex mutex;
    std::set<std::shared_ptr<const void>> communicators;
  };
  if (Recording* const recording = Recording::on_this_thread()) {
    recording->part<InGraph>(communicator.get()).communicator = communicator;
    return;
  }
  auto& kept = never_destroyed<ForEver>();
  const std::scoped_lock lock(kept.mutex);
  kept.communicators.insert(communicator);
}

constexpr std::string_view out_of_order =
    "two ranks have started their exchanges in different orders; over NCCL the order must be the same on "
    "every rank, also between plans";

Failure aborting_failure(int rank, std::string_view cause) {
  Failure failure = Failure::of(rank, cause);
  failure.aborted = true;
  return failure;
}

class NcclConnection final : public Connection {
 public:
  NcclConnection(ConnectionContext& context, const NcclPeers& peers)
      : Connection(context),
        peers_(peers),
        nccl_(peers.nccl),
        aborted_(aborting_failure(context.comm.rank, NcclCommunicator::after_abort)),
        out_of_order_(aborting_failure(context.comm.rank, out_of_order)) {
    const DeviceScope scope(runtime().backend->devices(), context.device);
    side_stream_ = runtime().streams.resolve_uncaptured(owned_stream_.emplace(), "an exchange");
    communication().let_simulated_stream_run(side_stream_.native);
  }

  void prepare(const Messages& messages) override {
    messages_ = &messages;
    reserve(out_, messages.out, Side::Device);
    reserve(in_, messages.in, Side::Device);
    transfers_.clear();
    has_other_ranks_ = false;
    for (const PeerMessages& peer : messages.peers) {
      const bool is_other = peer.rank != context().comm.rank;
      const auto bytes_of = [&](const MessageLayout& message, const ScratchMemory& buffer) {
        const bool has_header = !is_host_driven() && is_other && message.bytes != 0;
        const std::size_t header = has_header ? NcclRoundCheck::header_bytes : 0;
        return std::span(buffer.data() + message.offset - header, message.bytes + header);
      };
      transfers_.push_back({peers_.ranks.at(peer.rank), bytes_of(peer.out, out_), bytes_of(peer.in, in_)});
      has_other_ranks_ |= is_other;
    }
    set_needs({.poll = is_host_driven() || has_other_ranks_, .check_every_round = true});
    if (is_host_driven()) {
      own_counts_.resize(transfers_.size());
      their_counts_.resize(transfers_.size());
    } else if (has_other_ranks_) {
      round_check_.emplace(messages, context());
    }
  }

  void send(std::size_t chunk, StreamBatch& batch) override {
    if (chunk != 0 || uses_programs_stream(batch)) return;
    packed_.record(runtime().streams, batch.flush());
    packed_.make_wait(side_stream_);
    StreamRef forked = side_stream_;
    forked.captured = batch.stream().captured;
    queue_nccl(forked);
    if (is_host_driven()) post_control_messages();
  }

  void receive(std::size_t chunk, StreamBatch& batch) override {
    if (chunk == 0) uses_programs_stream(batch) ? queue_nccl(batch.flush()) : join(batch.flush());
  }

  void join(const StreamRef& stream) override {
    // A capture can join only a stream that has been forked within it.
    if (stream.captured && !runtime().streams.capturing(*owned_stream_)) return;
    if (!is_host_driven()) arrived_.record(runtime().streams, side_stream_);
    arrived_.make_wait(stream);
  }

  Progress poll() override {
    Progress progress = round_check_ ? round_check_->progress() : control_messages_.poll();
    if (is_host_driven() && progress.arrived != 0) {
      if (own_counts_ != their_counts_) throw PeerFailed(out_of_order_);
      // Another exchange may abort the communicator at any time, and after `end` no call would report that.
      if (has_other_ranks_ && !arrived_.poll()) progress = {progress.begun, progress.begun - 1, 0};
    }
    nccl_->check();
    return progress;
  }

  void list_awaited(std::vector<Envelope>& awaited) override {
    const std::size_t before = awaited.size();
    control_messages_.list_awaited(awaited);
    if (awaited.size() != before || !poll().is_waiting()) return;
    for (const PeerMessages& peer : messages_->peers) {
      if (peer.rank != context().comm.rank) awaited.push_back({peer.rank, context().tag});
    }
  }

  const Failure* failure(std::uint64_t /*round*/) const override {
    if (!nccl_->aborted())
      return round_check_ && round_check_->has_seen_wrong_header() ? &out_of_order_ : nullptr;
    const Failure* const cause = nccl_->cause_of_abort();
    return cause != nullptr ? cause : &aborted_;
  }

  void shut_down(const Failure& cause) noexcept override { cause_of_shutdown_ = cause; }
  void abort() noexcept override { nccl_->abort(cause_of_shutdown_); }

  bool try_release(const ReleaseLimits& limits, bool peers_have_shut_down) noexcept override {
    if (!control_messages_.try_release(limits, peers_have_shut_down)) return false;
    out_.release_idle();
    in_.release_idle();
    if (round_check_) round_check_->release_idle();
    // Destroying the last reference to a communicator frees NCCL's device memory.
    return limits.may_wait_for_device || nccl_.use_count() > 1;
  }

 private:
  bool is_host_driven() const { return context().mode.driver == DriverKind::Host; }

  /// NCCL runs on a stream of its own, so that the program's work can overlap it. That is not worth its
  /// events if nothing can overlap. If NCCL launches from a thread of its own, `cudaStreamPerThread` names
  /// another stream there, so the program's stream is then used only if twinmem knows it.
  bool uses_programs_stream(const StreamBatch& batch) const {
    return !is_host_driven() && batch.is_whole_round() &&
           (!nccl_->launches_on_another_thread() || batch.stream().state != nullptr);
  }

  void queue_nccl(const StreamRef& stream) {
    if (stream.captured) keep_for_replays(nccl_);
    if (round_check_) round_check_->before_nccl(stream);
    nccl_->exchange(transfers_, stream, own_counts_);
    if (round_check_) round_check_->after_nccl(stream);
    if (is_host_driven()) arrived_.record(runtime().streams, stream);
  }

  /// Each message counts the two ranks' host-driven exchanges on all their plans. If the counts differ, NCCL
  /// has matched the wrong messages.
  void post_control_messages() {
    control_messages_.begin_round();
    for (std::size_t i = 0; i < transfers_.size(); ++i) {
      const int rank = messages_->peers[i].rank;
      control_messages_.receives().receive(context().comm, writable_bytes_of(their_counts_[i]), rank,
                                           context().tag);
      control_messages_.sends().send(context().comm, writable_bytes_of(own_counts_[i]), rank, context().tag);
    }
    control_messages_.end_chunk();
    control_messages_.end_sends();
  }

  const NcclPeers& peers_;
  std::shared_ptr<NcclCommunicator> nccl_;
  const Messages* messages_ = nullptr;
  std::vector<NcclCommunicator::Transfer> transfers_;
  bool has_other_ranks_ = false;
  ScratchMemory out_;
  ScratchMemory in_;
  std::optional<OwnedStream> owned_stream_;
  StreamRef side_stream_;
  SyncPoint packed_;
  SyncPoint arrived_;

  // The host driver uses these.
  RoundRequests control_messages_;
  std::vector<std::uint64_t> own_counts_;
  std::vector<std::uint64_t> their_counts_;
  // The stream driver uses this, unless the rank sends only to itself.
  std::optional<NcclRoundCheck> round_check_;

  Failure aborted_;
  Failure out_of_order_;
  std::optional<Failure> cause_of_shutdown_;
};

}  // namespace

void lay_out_for_nccl(Messages& messages, std::size_t& next_base) {
  const std::size_t room_for_header = messages.mode.driver == DriverKind::Stream ? message_alignment : 0;
  messages.place_in_two_buffers(next_base, room_for_header);
}

std::unique_ptr<Connection> make_nccl_connection(ConnectionContext& context, const NcclPeers& peers) {
  return std::make_unique<NcclConnection>(context, peers);
}

}  // namespace twinmem::mpi::detail
