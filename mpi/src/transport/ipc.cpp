// The `ipc` transport, between ranks on one node. A sender packs into an outbox on its device and sends a
// notice through MPI. The receiver's stream waits for the outbox's flag and reads it in place, and a later
// notice says that it has. Bound exchanges need no notices: see ipc_line.cpp.
#include <algorithm>
#include <utility>

#include "comm/discovery.hpp"
#include "transport/channel.hpp"
#include "transport/ipc_flags.hpp"
#include "transport/ipc_line.hpp"
#include "transport/ipc_outboxes.hpp"
#include "transport/ipc_trial.hpp"

namespace twinmem::mpi::detail {

namespace {

class IpcEndpoint final : public Endpoint {
 public:
  IpcEndpoint(Outboxes& outboxes, OutboxFlags& flags) : outboxes_(outboxes), flags_(flags) {}

  void provide(const Traffic& traffic, Round& round) override {
    // Waiting for the last exchange would leave the device idle, so this returns what the one before it read.
    before_last_.wait_on_host();
    give_back(borrowed_before_);
    std::swap(borrowed_before_, borrowed_);
    round.last_unpack.wait_on(round.stream);
    before_last_.set(round.stream);

    notices_in_.resize(traffic.routes.size());
    notices_out_.resize(traffic.routes.size());
    borrowed_.reserve(traffic.routes.size());
    if (traffic.out.bytes == 0) return;
    outbox_ = outboxes_.claim(traffic.out.bytes);
    round.bases[traffic.out.base] = outboxes_.data(outbox_);
  }

  void expect(const Traffic& traffic, std::size_t chunk, Round& round) override {
    if (chunk != 0) return;
    for (std::size_t i = 0; i < traffic.routes.size(); ++i) {
      round.receives.receive(round.comm, writable_bytes_of(notices_in_[i]), traffic.routes[i].rank,
                             round.tag);
    }
  }

  void send(const Traffic& traffic, std::size_t chunk, Milestone& packed, Round& round) override {
    if (chunk != 0) return;
    const Flag packed_at = traffic.out.bytes == 0 ? 0 : announce_packing(traffic, packed, round.stream);
    for (std::size_t i = 0; i < traffic.routes.size(); ++i) {
      const Route& route = traffic.routes[i];
      if (route.out.bytes != 0) outboxes_.lend(outbox_, route.rank);
      notices_out_[i] =
          outboxes_.notice(route.rank, route.out.bytes == 0 ? Notice::nothing : outbox_, route.out.offset);
      notices_out_[i].packed_at = packed_at;
      round.sends.send(round.comm, writable_bytes_of(notices_out_[i]), route.rank, round.tag);
    }
  }

  void accept(const Traffic& traffic, std::size_t chunk, Round& round) override {
    if (chunk != 0) return;
    waits_.clear();
    for (std::size_t i = 0; i < traffic.routes.size(); ++i) {
      const Route& route = traffic.routes[i];
      const Notice& notice = notices_in_[i];
      round.bases[route.in.base] = outboxes_.read(route.rank, notice);
      if (notice.outbox == Notice::nothing) continue;
      borrowed_.emplace_back(route.rank, notice.outbox);
      if (notice.packed_at != 0)
        waits_.push_back(flags_.wait_for(route.rank, notice.outbox, notice.packed_at, round.stream));
    }
    if (!waits_.empty()) use_flags(waits_, round.stream);
  }

  void recycle(Milestone& last_unpack) override {
    if ((borrowed_.empty() && borrowed_before_.empty()) || !last_unpack.passed()) return;
    give_back(borrowed_before_);
    give_back(borrowed_);
  }

 private:
  using Borrowed = std::vector<std::pair<int, std::size_t>>;  // rank and outbox

  void give_back(Borrowed& borrowed) {
    for (const auto& [rank, outbox] : borrowed) outboxes_.finished_reading(rank, outbox);
    borrowed.clear();
  }

  /// For `Notice::packed_at`. If a peer cannot see this rank's flags, the host waits in its place.
  Flag announce_packing(const Traffic& traffic, Milestone& packed, const StreamRef& stream) {
    const auto sees_flags = [&](const Route& route) { return flags_.shared_with(route.rank); };
    if (std::ranges::all_of(traffic.routes, sees_flags)) return flags_.raise(outbox_, stream);
    packed.wait_on_host();
    return 0;
  }

  Outboxes& outboxes_;
  OutboxFlags& flags_;
  std::size_t outbox_ = Notice::nothing;
  std::vector<Notice> notices_out_;
  std::vector<Notice> notices_in_;
  std::vector<FlagStep> waits_;
  Borrowed borrowed_;
  Borrowed borrowed_before_;
  Milestone before_last_;  // behind the kernels that read `borrowed_before_`
};

/// What a rank lets a new peer try.
struct Samples {
  TrialBuffer buffer;
  SharedHandle flags = {};
};

constexpr std::string_view advice_on_failure =
    "IPC could not be set up; under Slurm, let each rank see all of its node's GPUs, with --gpus-per-node "
    "in place of --gpus-per-task, or with --gres-flags=allow-task-sharing";

/// How far a rank got with the samples.
enum class Reach : std::uint8_t { Nothing, Memory, MemoryAndFlags };

class IpcChannel final : public Channel {
 public:
  explicit IpcChannel(const ChannelContext& context)
      : context_(context), flags_(context.device), outboxes_(context.comm, context.device) {}

  std::string_view name() const override { return "ipc"; }

  Verdict judge(const Meeting& meeting) const override {
    if (meeting.use == Use::Bound) return {flags_.shared_with(meeting.rank)};
    if (meeting.with_self || !meeting.both_have_devices() || meeting.asked_for(Transport::Staged) ||
        meeting.asked_for(Transport::Direct))
      return {false};
    if (meeting.own.simulated != meeting.theirs.simulated)
      return {false, "only one of the devices is simulated"};
    if (!meeting.on_one_node()) return {false, "it is on another node"};
    return {true, "it is on this node, and each can read the other's device memory"};
  }

  std::map<int, Verdict> try_out(std::span<const int> ranks, Use use) override {
    if (use == Use::Bound) return {};
    const Samples own = ranks.empty() ? Samples() : Samples{trial_buffer(context_.device), flags_.offer()};
    const std::vector<Samples> theirs = swap_with(context_.comm, ranks, std::vector(ranks.size(), own));
    std::vector<Reach> reach(ranks.size(), Reach::Nothing);
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      if (can_read(theirs[i].buffer, context_.device))
        reach[i] = flags_.open(ranks[i], theirs[i].flags) ? Reach::MemoryAndFlags : Reach::Memory;
    }
    const std::vector<Reach> their_reach = swap_with(context_.comm, ranks, reach);
    std::map<int, Verdict> failed;
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      const Reach both = std::min(reach[i], their_reach[i]);
      if (both != Reach::MemoryAndFlags) flags_.close(ranks[i]);
      if (both == Reach::Nothing) failed[ranks[i]] = {false, std::string(advice_on_failure)};
    }
    return failed;
  }

  void keep_only(std::span<const int> ranks) noexcept override { outboxes_.keep_only(ranks); }
  void add_peer(int rank) override { outboxes_.add_peer(rank); }
  void forget_peer(int rank) noexcept override { outboxes_.forget_peer(rank); }
  void all_quiet() noexcept override { outboxes_.reset(); }

  std::optional<Framing> stand_in_for(const Cargo& cargo) const override {
    return cargo.use == Use::Bound ? std::nullopt : stand_in_unless_between_devices(cargo);
  }

  /// Each message in lies in its sender's outbox, and so has a base of its own.
  void lay_out(Traffic& traffic, std::size_t& next_base) const override {
    if (traffic.use == Use::Bound) return lay_out_for_ipc_line(traffic, next_base);
    traffic.out.base = next_base++;
    for (Route& route : traffic.routes) {
      traffic.out.append(route.out);
      route.in.base = next_base++;
    }
  }

  std::unique_ptr<Endpoint> make_endpoint() override {
    return std::make_unique<IpcEndpoint>(outboxes_, flags_);
  }
  void wire(const Traffic& traffic, Wiring& wiring) override { wire_ipc_line(context_, traffic, wiring); }

 private:
  ChannelContext context_;
  OutboxFlags flags_;
  Outboxes outboxes_;
};

}  // namespace

std::unique_ptr<Channel> make_ipc_channel(const ChannelContext& context) {
  return std::make_unique<IpcChannel>(context);
}

}  // namespace twinmem::mpi::detail
