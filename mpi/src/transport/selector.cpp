#include "transport/selector.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "comm/sparse_exchange.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi {

std::string_view name_of(Route::Kind kind) {
  constexpr std::array<std::string_view, 5> names = {"local copy", "ipc", "nccl", "direct", "staged"};
  return names.at(static_cast<std::size_t>(kind));
}

}  // namespace twinmem::mpi

namespace twinmem::mpi::detail {
namespace {

/// A peer gets the first of these transports that can serve it. The last one serves every peer.
constexpr std::array transports_by_preference = {make_nccl_transport, make_local_transport,
                                                 make_ipc_transport, make_direct_transport,
                                                 make_staged_transport};

GpuSupport own_gpu_support(TransportOption requested) {
  if (const std::optional<bool> setting = runtime().config.gpu_aware_mpi)
    return *setting ? GpuSupport::Complete : GpuSupport::NotReported;
  const bool matters = requested != TransportOption::Staged && runtime().backend->traits().discrete;
  return matters ? gpu_support_of_mpi() : GpuSupport::NotReported;
}

Capabilities own_capabilities(TransportOption requested) {
  const BackendTraits& traits = runtime().backend->traits();
  Capabilities own = {{},
                      requested,
                      traits.discrete,
                      traits.simulated,
                      own_gpu_support(requested),
                      any_thread_may_call_mpi()};
  int length = 0;
  MPI_Get_processor_name(own.node.data(), &length);
  return own;
}

/// Returns the transport's final answer for each of the peers.
std::map<int, Support> ask(Transport& transport, Collective& collective, std::span<const PeerInfo> peers,
                           DriverKind driver) {
  std::map<int, Support> answers;
  std::vector<PeerInfo> accepted;
  for (const PeerInfo& peer : peers) {
    answers[peer.rank] = transport.supports(peer, driver);
    if (answers[peer.rank].supported) accepted.push_back(peer);
  }
  for (auto& [rank, answer] : transport.probe(collective, accepted, driver))
    answers[rank] = std::move(answer);
  return answers;
}

}  // namespace

RouteTable::Choice RouteTable::choose(const MessageProperties& properties) const {
  const Entry& chosen = entry(properties.rank, properties.mode.driver);
  if (const std::optional<WireFormat> format = chosen.transport->fallback(properties))
    return {staged_, *format};
  return {properties.bytes < chosen.route.min_bytes ? staged_ : chosen.transport};
}

Selector::Selector(Collective& collective, const TransportContext& context, TransportOption requested)
    : own_(own_capabilities(requested)) {
  if (requested == TransportOption::Direct && own_.has_device && !allows_direct(own_.gpu_support)) {
    throw Error(
        fmt::format("the transport 'direct' was asked for, but {}; if MPI does take device memory, set "
                    "TWINMEM_GPU_AWARE_MPI=on",
                    describe(own_.gpu_support)));
  }
  collective.set_nccl_requested(requested == TransportOption::Nccl);
  for (const auto make : transports_by_preference) transports_.push_back(make(context));
}

void Selector::exchange_capabilities(Collective& collective, std::span<const int> peers,
                                     RouteTable& table) const {
  std::vector<int> new_peers;
  std::ranges::copy_if(peers, std::back_inserter(new_peers),
                       [&](int rank) { return !table.peers_.contains(rank); });
  const std::vector<Capabilities> theirs =
      neighbour_exchange(collective, new_peers, std::vector(new_peers.size(), own_));
  for (std::size_t i = 0; i < new_peers.size(); ++i) table.peers_[new_peers[i]].capabilities = theirs[i];
}

void Selector::select(Collective& collective, std::span<const int> peers, DriverKind driver,
                      RouteTable& table) const {
  table.local_ = std::ranges::find(transports_, Route::Kind::LocalCopy, &Transport::kind)->get();
  table.staged_ = transports_.back().get();
  exchange_capabilities(collective, peers, table);
  const auto entry_of = [&](int rank) -> auto& {
    return table.peers_.at(rank).by_driver.at(static_cast<std::size_t>(driver));
  };
  std::vector<PeerInfo> unserved;
  for (const int rank : peers) {
    if (driver == DriverKind::Stream) entry_of(rank).reset();
    if (!entry_of(rank))
      unserved.push_back({rank, rank == collective.rank(), own_, table.peers_.at(rank).capabilities});
  }

  std::map<int, std::string> remarks;  // They say why a requested transport was not chosen.
  for (const auto& transport : transports_) {
    std::map<int, Support> answers = ask(*transport, collective, unserved, driver);
    for (PeerInfo& peer : unserved) {
      Support& answer = answers[peer.rank];
      if (answer.supported) {
        entry_of(peer.rank) = {transport.get(),
                               {transport->kind(), answer.reason + remarks[peer.rank], answer.min_bytes}};
      } else if (answer.was_requested) {
        remarks[peer.rank] =
            fmt::format("; not {}, since {}", mpi::name_of(transport->kind()), answer.reason);
      } else if (!answer.reason.empty()) {
        peer.why_not_preferred = std::move(answer.reason);
      }
    }
    std::erase_if(unserved, [&](const PeerInfo& peer) { return entry_of(peer.rank).has_value(); });
  }
}

void Selector::on_rebuild(Transport::RebuildStep step, std::span<const int> peers) const noexcept {
  for (const auto& transport : transports_) transport->on_rebuild(step, peers);
}

}  // namespace twinmem::mpi::detail
