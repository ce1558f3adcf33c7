// The `nccl` transport: kernels pack into device memory, which NCCL's kernels send. It serves when it is
// asked for, and otherwise takes bound exchanges to other nodes, which then need no host.
#include <fmt/core.h>

#include <array>
#include <climits>
#include <functional>
#include <set>
#include <twinmem/error.hpp>

#include "channel/nccl_carriers.hpp"
#include "comm/collective.hpp"
#include "services/device.hpp"
#include "services/scratch.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Collective, and no checkpoint. Two splits leave a rank with those whose device's identity has the same 62
/// bits of hash.
bool any_ranks_share_a_device(const Communicator& comm, const DeviceIdentity& own) {
  const std::size_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(own.data()), own.size()});
  MPI_Comm similar = MPI_COMM_NULL;
  MPI_Comm same = MPI_COMM_NULL;
  check(MPI_Comm_split(comm.handle, static_cast<int>(hash & INT_MAX), 0, &similar), "MPI_Comm_split");
  check(MPI_Comm_split(similar, static_cast<int>((hash >> 32U) & INT_MAX), 0, &same), "MPI_Comm_split");
  int sharers = 0;
  MPI_Comm_size(same, &sharers);
  MPI_Comm_free(&same);
  MPI_Comm_free(&similar);
  return on_any_rank(comm, sharers > 1);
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
    if (meeting.asked_for(Transport::Nccl)) return {true, "asked for"};
    // NCCL's kernels and those of a GPU-aware MPI can wait for each other for ever.
    return {meeting.use == Use::Bound && !meeting.on_one_node() && !meeting.direct_by_default() &&
            meeting.own.threaded && meeting.theirs.threaded};
  }

  std::map<int, Verdict> try_out(std::span<const int> ranks, Use use) override {
    checkpoint(context_.comm);
    if (!on_any_rank(context_.comm, !ranks.empty())) return {};
    // A plain exchange gets here only if it was asked for.
    if (!nccl_ && refusal_.empty()) start(use == Use::Plain);
    if (nccl_) connect_to(ranks);
    std::map<int, Verdict> failed;
    for (const int rank : ranks) {
      if (!nccl_) failed[rank] = {false, refusal_, true};
    }
    return failed;
  }

  std::optional<Framing> stand_in_for(const Cargo& cargo) const override {
    return stand_in_unless_between_devices(cargo);
  }

  void lay_out(Traffic& traffic, std::size_t& next_base) const override {
    traffic.place_end_to_end(next_base);
  }

  std::unique_ptr<Endpoint> make_endpoint() override { return make_nccl_endpoint(nccl_, context_.device); }

  /// Word of a peer's failure comes through MPI.
  bool line_calls_mpi(int rank) const override { return rank != context_.comm.rank; }
  void wire(const Traffic& traffic, Wiring& wiring) override {
    if (!traffic.routes.empty())
      wiring.lines.push_back(make_nccl_line(nccl_, traffic, wiring, context_.device));
  }

 private:
  /// Collective. It sets the communicator or the refusal, alike on every rank, or else throws.
  void start(bool required) {
    std::shared_ptr<NcclCommunicator> nccl;
    std::string refusal = "NCCL cannot be loaded on every rank";
    try {
      nccl = std::make_shared<NcclCommunicator>(NcclLibrary::load(), context_.device);
    } catch (const Error& error) {
      if (required) throw Error(fmt::format("the transport 'nccl' was asked for, but {}", error.what()));
    }
    const DeviceIdentity identity = identity_of(context_.device);
    checkpoint(context_.comm);
    if (on_any_rank(context_.comm, !nccl)) {
      nccl.reset();
    } else if (any_ranks_share_a_device(context_.comm, identity)) {
      nccl.reset();
      refusal = "some ranks share a GPU";
    }
    try {
      if (nccl) nccl->join(context_.comm);
    } catch (const Error& error) {
      if (required) throw;
      warn("bound exchanges go through MPI, since ", error.what());
      nccl.reset();
      refusal = "NCCL could not start";
    }
    checkpoint(context_.comm);
    nccl_ = std::move(nccl);
    if (!nccl_) refusal_ = std::move(refusal);
  }

  /// Collective. NCCL connects two ranks at their first message, and blocks meanwhile.
  void connect_to(std::span<const int> ranks) {
    const ScratchMemory bytes = ScratchMemory::on_device(ranks.size() + 1, context_.device);
    std::vector<NcclCommunicator::Transfer> transfers;
    for (const int rank : ranks) {
      if (!connected_.contains(rank))
        transfers.push_back({rank, {bytes.data(), 1}, {bytes.data() + 1 + transfers.size(), 1}});
    }
    std::set<int> fresh(ranks.begin(), ranks.end());  // now, so that both ends note it or neither
    const DeviceScope scope(context_.device);
    const OwnedStream owned;
    const StreamRef stream = resolve_uncaptured(owned, "connecting NCCL");
    nccl_->check();  // it may have been aborted on this rank alone
    checkpoint(context_.comm);
    try {
      nccl_->exchange(transfers, stream);
      wait_for(stream);
    } catch (...) {
      nccl_->abort();
      throw;
    }
    connected_.merge(fresh);
  }

  ChannelContext context_;
  std::shared_ptr<NcclCommunicator> nccl_;
  std::set<int> connected_;
  std::string refusal_;
};

}  // namespace

std::unique_ptr<Channel> make_nccl_channel(const ChannelContext& context) {
  return std::make_unique<NcclChannel>(context);
}

}  // namespace twinmem::mpi::detail
