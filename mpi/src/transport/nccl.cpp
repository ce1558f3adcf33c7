// The `nccl` transport: kernels pack into device memory, which NCCL's kernels send. It serves when it is
// asked for. Otherwise it takes bound exchanges to other nodes, where it has been timed and found faster.
#include <fmt/core.h>

#include <set>
#include <twinmem/error.hpp>

#include "comm/collective.hpp"
#include "transport/nccl_carriers.hpp"
#include "transport/nccl_group.hpp"

namespace twinmem::mpi::detail {
namespace {

Verdict verdict_from_trial(std::optional<std::size_t> least_bytes) {
  if (!least_bytes) return {false, std::string(NcclGroup::too_slow)};
  const std::string sizes =
      *least_bytes == 0 ? "" : fmt::format(" for messages of {} or more", readable(*least_bytes));
  return {.serves = true, .reason = "it was faster than staging" + sizes, .least_bytes = *least_bytes};
}

class NcclChannel final : public Channel {
 public:
  explicit NcclChannel(const ChannelContext& context) : context_(context) {}

  std::string_view name() const override { return "nccl"; }

  Verdict judge(const Meeting& meeting) const override {
    const auto either_way = [](const Greeting& rank) {
      return rank.wanted == Transport::Nccl || rank.wanted == Transport::Auto;
    };
    if (!meeting.both_have_devices() || !either_way(meeting.own) || !either_way(meeting.theirs))
      return {false};
    if (meeting.asked_for(Transport::Nccl))
      return meeting.use == Use::Plain || asked_.contains(meeting.rank) ? Verdict{true, "asked for"}
                                                                        : Verdict{false};
    // NCCL's kernels and those of a GPU-aware MPI can wait for each other for ever.
    return {meeting.use == Use::Bound && !meeting.on_one_node() && !meeting.direct_by_default() &&
            meeting.own.threaded && meeting.theirs.threaded};
  }

  std::map<int, Verdict> try_out(std::span<const int> ranks, Use use) override {
    NcclLink& link = use == Use::Plain ? plain_ : bound_;
    if (use == Use::Bound) bound_ = {};
    checkpoint(context_.comm);
    if (!on_any_rank(context_.comm, !ranks.empty())) return {};

    const NcclGroup::Taken group = NcclGroup::take(context_.comm, context_.device);
    if (link.nccl && link.nccl != group->communicator())
      throw Error(fmt::format("{}; make a new plan", NcclCommunicator::after_abort));
    // A plain exchange gets here only if it was asked for.
    const auto is_asked = [&](const NcclPeer& peer) {
      return use == Use::Plain || asked_.contains(peer.rank);
    };
    const std::vector<NcclPeer> peers = group->translate(context_.comm, ranks);
    std::vector<NcclPeer> to_time = peers;
    std::erase_if(to_time, is_asked);
    checkpoint(context_.comm);
    group->prepare(context_.comm, peers, to_time, use == Use::Plain, context_.timeout);

    link.nccl = group->communicator();
    std::map<int, Verdict> verdicts;
    for (const NcclPeer& peer : peers) {
      link.ranks[peer.rank] = peer.nccl_rank;
      if (!link.nccl) {
        verdicts[peer.rank] = {false, std::string(group->refusal()), is_asked(peer)};
      } else if (!is_asked(peer)) {
        verdicts[peer.rank] = verdict_from_trial(group->least_bytes(peer));
      }
    }
    return verdicts;
  }

  void add_peer(int rank) override { asked_.insert(rank); }
  void forget_peer(int rank) noexcept override { asked_.erase(rank); }

  std::optional<Framing> stand_in_for(const Cargo& cargo) const override {
    return stand_in_unless_between_devices(cargo);
  }

  void lay_out(Traffic& traffic, std::size_t& next_base) const override {
    lay_out_for_nccl(traffic, next_base);
  }

  std::unique_ptr<Endpoint> make_endpoint() override { return make_nccl_endpoint(plain_, context_.timeout); }

  /// Word of a peer's failure comes through MPI.
  bool line_calls_mpi(int rank) const override { return rank != context_.comm.rank; }
  void wire(const Traffic& traffic, Wiring& wiring) override {
    if (!traffic.routes.empty()) wiring.lines.push_back(make_nccl_line(bound_, traffic, wiring));
  }

 private:
  ChannelContext context_;
  std::set<int> asked_;  // the peers whose plain exchanges it carries
  NcclLink plain_;
  NcclLink bound_;  // as of the latest binding, which gets a new communicator if the last one was aborted
};

}  // namespace

std::unique_ptr<Channel> make_nccl_channel(const ChannelContext& context) {
  return std::make_unique<NcclChannel>(context);
}

}  // namespace twinmem::mpi::detail
