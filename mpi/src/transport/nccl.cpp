// The `nccl` transport serves a peer if either rank requests it. Otherwise it takes the stream driver's
// messages to other nodes, at the sizes at which it has been timed and found faster than `staged`.
#include <fmt/core.h>

#include <array>
#include <twinmem/error.hpp>

#include "transport/nccl_connection.hpp"
#include "transport/nccl_group.hpp"
#include "transport/transport.hpp"

namespace twinmem::mpi::detail {
namespace {

Support support_from_timing(std::optional<std::size_t> min_bytes) {
  if (!min_bytes) return {false, std::string(NcclGroup::too_slow)};
  const std::string sizes =
      *min_bytes == 0 ? "" : fmt::format(" for messages of {} or more", format_bytes(*min_bytes));
  return {.supported = true, .reason = "it was faster than staging" + sizes, .min_bytes = *min_bytes};
}

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(const TransportContext& context)
      : Transport(Route::Kind::Nccl), device_(context.device), timeout_(context.timeout) {}

  Support supports(const PeerInfo& peer, DriverKind driver) const override {
    const auto allows_nccl = [](const Capabilities& rank) {
      return rank.requested == TransportOption::Nccl || rank.requested == TransportOption::Auto;
    };
    if (!peer.both_have_devices() || !allows_nccl(peer.own) || !allows_nccl(peer.theirs)) return {false};
    if (peer.either_requests(TransportOption::Nccl)) return {true, "asked for"};
    // NCCL's kernels and those of a GPU-aware MPI can wait for each other for ever.
    return {driver == DriverKind::Stream && !peer.on_one_node() && !peer.direct_by_default() &&
            peer.own.thread_multiple && peer.theirs.thread_multiple};
  }

  std::map<int, Support> probe(Collective& collective, std::span<const PeerInfo> accepted,
                               DriverKind driver) override {
    // The first selection is part of making a plan or a sum, in which a request for NCCL must not fail
    // silently.
    const bool is_first = !requested_on_any_rank_.has_value();
    if (driver == DriverKind::Host) {
      if (is_first) requested_on_any_rank_ = collective.nccl_is_requested_on_any_rank();
      if (!*requested_on_any_rank_) return {};
    }
    NcclPeers& reachable = peers_for(driver);
    if (driver == DriverKind::Stream) reachable = {};

    NcclGroup::Request request = {.required = driver == DriverKind::Host, .timeout = timeout_};
    for (const PeerInfo& peer : accepted) {
      request.peers.push_back(
          {.rank = peer.rank, .is_requested = peer.either_requests(TransportOption::Nccl)});
      request.required |= is_first && request.peers.back().is_requested;
    }
    const NcclGroup::ExclusivePtr group = NcclGroup::acquire(collective, device_, request);
    if (!requested_on_any_rank_) requested_on_any_rank_ = collective.nccl_is_requested_on_any_rank();
    if (request.peers.empty()) return {};
    if (reachable.nccl && reachable.nccl != group->communicator())
      throw Error(fmt::format("{}; make a new plan", NcclCommunicator::after_abort));

    reachable.nccl = group->communicator();
    std::map<int, Support> answers;
    for (const NcclPeer& peer : request.peers) {
      reachable.ranks[peer.rank] = peer.nccl_rank;
      if (!reachable.nccl) {
        answers[peer.rank] = {false, std::string(group->why_not_running()), peer.is_requested};
      } else if (!peer.is_requested) {
        answers[peer.rank] = support_from_timing(group->min_bytes(peer));
      }
    }
    return answers;
  }

  std::optional<WireFormat> fallback(const MessageProperties& properties) const override {
    return fallback_unless_between_devices(properties);
  }

  /// One kernel serves all peers, and only a host driver has a control message from each.
  WaitMeasure wait_measure(const ExchangeMode& mode) const override {
    return mode.driver == DriverKind::Stream ? WaitMeasure::None : WaitMeasure::Timed;
  }

  void lay_out(Messages& messages, std::size_t& next_base) const override {
    lay_out_for_nccl(messages, next_base);
  }

  std::unique_ptr<Connection> connect(ConnectionContext& context) override {
    return make_nccl_connection(context, peers_for(context.mode.driver));
  }

 private:
  NcclPeers& peers_for(DriverKind driver) { return peers_by_driver_.at(static_cast<std::size_t>(driver)); }

  int device_;
  Timeout timeout_;
  std::optional<bool> requested_on_any_rank_;
  // Each `bind` replaces the stream driver's entry, and gets a new communicator if the last one was aborted.
  std::array<NcclPeers, 2> peers_by_driver_;
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(const TransportContext& context) {
  return std::make_unique<NcclTransport>(context);
}

}  // namespace twinmem::mpi::detail
