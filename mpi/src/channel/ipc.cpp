// The `ipc` transport, between ranks on one node. A sender packs into an outbox on its device and sends a
// notice through MPI. The receiver's unpack kernel reads the outbox in place, and its next notice says that
// it has.
#include <utility>

#include "channel/channel.hpp"
#include "channel/ipc_outboxes.hpp"
#include "channel/ipc_trial.hpp"
#include "comm/discovery.hpp"

namespace twinmem::mpi::detail {

namespace {

class IpcEndpoint final : public Endpoint {
 public:
  explicit IpcEndpoint(Outboxes& outboxes) : outboxes_(outboxes) {}

  void provide(const Traffic& traffic, Round& round) override {
    notices_in_.resize(traffic.routes.size());
    notices_out_.resize(traffic.routes.size());
    if (traffic.out.bytes == 0) return;
    outbox_ = outboxes_.claim(traffic.out.bytes);
    round.bases[traffic.out.base] = outboxes_.data(outbox_);
  }

  void expect(const Traffic& traffic, std::size_t chunk, Round& round) override {
    if (chunk != 0) return;
    round.last_unpack.wait_on_host();  // so that this exchange's notices return what the last one read
    recycle(round.last_unpack);
    for (std::size_t i = 0; i < traffic.routes.size(); ++i) {
      round.receives.receive(round.comm, writable_bytes_of(notices_in_[i]), traffic.routes[i].rank,
                             round.tag);
    }
  }

  void send(const Traffic& traffic, std::size_t chunk, Milestone& packed, Round& round) override {
    if (chunk != 0) return;
    packed.wait_on_host();
    for (std::size_t i = 0; i < traffic.routes.size(); ++i) {
      const Route& route = traffic.routes[i];
      if (route.out.bytes != 0) outboxes_.lend(outbox_, route.rank);
      notices_out_[i] =
          outboxes_.notice(route.rank, route.out.bytes == 0 ? Notice::nothing : outbox_, route.out.offset);
      round.sends.send(round.comm, writable_bytes_of(notices_out_[i]), route.rank, round.tag);
    }
  }

  void accept(const Traffic& traffic, std::size_t chunk, Round& round) override {
    if (chunk != 0) return;
    for (std::size_t i = 0; i < traffic.routes.size(); ++i) {
      const Route& route = traffic.routes[i];
      round.bases[route.in.base] = outboxes_.read(route.rank, notices_in_[i]);
      if (notices_in_[i].outbox != Notice::nothing) borrowed_.emplace_back(route.rank, notices_in_[i].outbox);
    }
  }

  void recycle(Milestone& last_unpack) override {
    if (borrowed_.empty() || !last_unpack.passed()) return;
    for (const auto& [rank, outbox] : borrowed_) outboxes_.finished_reading(rank, outbox);
    borrowed_.clear();
  }

 private:
  Outboxes& outboxes_;
  std::size_t outbox_ = Notice::nothing;
  std::vector<Notice> notices_out_;
  std::vector<Notice> notices_in_;
  std::vector<std::pair<int, std::size_t>> borrowed_;  // rank and outbox
};

class IpcChannel final : public Channel {
 public:
  explicit IpcChannel(const ChannelContext& context)
      : context_(context), outboxes_(context.comm, context.device) {}

  std::string_view name() const override { return "ipc"; }

  Verdict judge(const Meeting& meeting) const override {
    if (meeting.with_self || !meeting.both_have_devices() || meeting.asked_for(Transport::Staged) ||
        meeting.asked_for(Transport::Direct))
      return {false};
    if (meeting.own.simulated != meeting.theirs.simulated)
      return {false, "only one of the devices is simulated"};
    if (meeting.own.node != meeting.theirs.node) return {false, "it is on another node"};
    return {true, "it is on this node, and each can read the other's device memory"};
  }

  std::map<int, Verdict> try_out(std::span<const int> ranks) override {
    const TrialBuffer own = ranks.empty() ? TrialBuffer() : trial_buffer(context_.device);
    const std::vector<TrialBuffer> theirs = swap_with(context_.comm, ranks, std::vector(ranks.size(), own));
    std::vector<int> readable(ranks.size());
    for (std::size_t i = 0; i < ranks.size(); ++i) readable[i] = can_read(theirs[i], context_.device) ? 1 : 0;
    const std::vector<int> read_by = swap_with(context_.comm, ranks, readable);
    std::map<int, Verdict> failed;
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      if (readable[i] == 0 || read_by[i] == 0) failed[ranks[i]] = {false, "IPC could not be set up"};
    }
    return failed;
  }

  void keep_only(std::span<const int> ranks) noexcept override { outboxes_.keep_only(ranks); }
  void add_peer(int rank) override { outboxes_.add_peer(rank); }
  void forget_peer(int rank) noexcept override { outboxes_.forget_peer(rank); }
  void all_quiet() noexcept override { outboxes_.reset(); }

  /// A notice and staged data look different to MPI, so both ends must choose alike. If only one has moved
  /// its fields to the host since the terms were agreed, the tags differ, and the mistake is found.
  std::optional<Framing> stand_in_for(const Cargo& cargo) const override {
    if (!cargo.same_side || cargo.empty) return Framing{};
    return cargo.host_fields ? std::optional(Framing{.tag_variant = 1}) : std::nullopt;
  }

  /// Each message in lies in its sender's outbox, and so has a base of its own.
  void lay_out(Traffic& traffic, std::size_t& next_base) const override {
    traffic.out.base = next_base++;
    for (Route& route : traffic.routes) {
      traffic.out.append(route.out);
      route.in.base = next_base++;
    }
  }

  std::unique_ptr<Endpoint> make_endpoint() override { return std::make_unique<IpcEndpoint>(outboxes_); }

 private:
  ChannelContext context_;
  Outboxes outboxes_;
};

}  // namespace

std::unique_ptr<Channel> make_ipc_channel(const ChannelContext& context) {
  return std::make_unique<IpcChannel>(context);
}

}  // namespace twinmem::mpi::detail
