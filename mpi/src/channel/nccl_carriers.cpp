#include "channel/nccl_carriers.hpp"

#include <algorithm>
#include <array>

#include "services/device.hpp"
#include "services/graphs.hpp"
#include "services/scratch.hpp"

namespace twinmem::mpi::detail {
namespace {

OwnedStream stream_on(int device) {
  const DeviceScope scope(device);
  return {};
}

/// Device buffers, and a stream of their own for NCCL: on the user's it would hold up the work that is to
/// overlap it.
class NcclLane {
 public:
  NcclLane(std::shared_ptr<NcclCommunicator> nccl, int device)
      : nccl_(std::move(nccl)),
        device_(device),
        owned_(stream_on(device)),
        stream_(resolve_uncaptured(owned_, "an exchange")) {
    run_unattended(stream_);
  }

  NcclCommunicator& nccl() const { return *nccl_; }

  /// Buffers that are too small are dropped, so the pool reuses them only behind their last use.
  void provide(const Traffic& traffic, std::span<void*> bases) {
    if (traffic.out.bytes > out_.bytes()) out_ = ScratchMemory::on_device(traffic.out.bytes, device_);
    if (traffic.in.bytes > in_.bytes()) in_ = ScratchMemory::on_device(traffic.in.bytes, device_);
    bases[traffic.out.base] = out_.data();
    bases[traffic.in.base] = in_.data();
    transfers_.clear();
    for (const Route& route : traffic.routes) {
      transfers_.push_back({route.rank,
                            {out_.data() + route.out.offset, route.out.bytes},
                            {in_.data() + route.in.offset, route.in.bytes}});
    }
  }

  /// Gives its own stream, which now follows that one.
  StreamRef fork_from(const StreamRef& stream) {
    packed_.record(stream);
    packed_.wait_on(stream_);
    StreamRef forked = stream_;
    forked.captured = stream.captured;
    return forked;
  }
  void exchange(const StreamRef& stream) {
    if (stream.captured) keep_for_replays(nccl_);
    nccl_->exchange(transfers_, stream);
  }
  /// In a capture, it joins only what was forked there.
  void join(const StreamRef& stream) {
    if (stream.captured && !is_captured(owned_)) return;
    arrived_.record(stream_);
    arrived_.wait_on(stream);
  }

 private:
  std::shared_ptr<NcclCommunicator> nccl_;
  int device_;
  ScratchMemory out_;
  ScratchMemory in_;
  OwnedStream owned_;
  StreamRef stream_;
  std::vector<NcclCommunicator::Transfer> transfers_;
  StreamEvent packed_;
  StreamEvent arrived_;
};

/// Beside the data, an empty message goes through MPI. So a peer that fails, disagrees or never comes is
/// found out as on any other transport, and the user's stream waits only for peers that have begun.
class NcclEndpoint final : public Endpoint {
 public:
  NcclEndpoint(std::shared_ptr<NcclCommunicator> nccl, int device) : lane_(std::move(nccl), device) {}

  void provide(const Traffic& traffic, Round& round) override {
    round.last_unpack.wait_on(round.stream);
    lane_.provide(traffic, round.bases);
  }

  void expect(const Traffic& traffic, std::size_t chunk, Round& round) override {
    if (chunk != 0) return;
    for (const Route& route : traffic.routes) round.receives.receive(round.comm, {}, route.rank, round.tag);
  }

  void send(const Traffic& traffic, std::size_t chunk, Milestone& /*packed*/, Round& round) override {
    if (chunk != 0) return;
    lane_.exchange(lane_.fork_from(round.stream));
    for (const Route& route : traffic.routes) round.sends.send(round.comm, {}, route.rank, round.tag);
  }

  void accept(const Traffic& /*traffic*/, std::size_t chunk, Round& round) override {
    if (chunk != 0) return;
    lane_.nccl().check();
    lane_.join(round.stream);
  }

  void let_go() noexcept override { lane_.nccl().abort(); }

 private:
  NcclLane lane_;
};

/// NCCL waits for ever. So a small kernel on each side of its own counts the rounds, and the attendant
/// watches those counts. A rank that sends only to itself needs neither.
class NcclLine final : public Line {
 public:
  NcclLine(std::shared_ptr<NcclCommunicator> nccl, const Traffic& traffic, Wiring& wiring, int device)
      : lane_(std::move(nccl), device),
        aborted_(Failure::of(wiring.comm.rank,
                             "another exchange of this plan has failed, which ended its NCCL communicator")) {
    lane_.provide(traffic, wiring.bases);
    for (const Route& route : traffic.routes) {
      if (route.rank != wiring.comm.rank) others_.push_back(route.rank);
    }
    on_device_ = ScratchMemory::uploaded(std::array<std::byte, sizeof(Counts)>{}, device);
    on_host_ = ScratchMemory::pinned(sizeof(Counts), device);
    counts_in(on_host_) = {};
  }

  void send(std::size_t chunk, Feed& feed) override {
    if (chunk == 0 && !feed.takes_whole_round()) exchange(lane_.fork_from(feed.stream()));
  }
  void receive(std::size_t chunk, Feed& feed) override {
    if (chunk == 0) feed.takes_whole_round() ? exchange(feed.stream()) : lane_.join(feed.stream());
  }
  void gather_on(const StreamRef& stream) override { lane_.join(stream); }

  Care care() const override { return others_.empty() ? Care::None : Care::Watch; }
  bool aborts_communicator() const override { return true; }
  const Failure* trouble() const override { return lane_.nccl().aborted() ? &aborted_ : nullptr; }

  Progress serve() override {
    const std::uint64_t over = read_flag(counts_in(on_host_).over);
    lane_.nccl().check();
    return {read_flag(counts_in(on_host_).begun), over};
  }

  std::vector<int> awaited() override { return others_; }
  void let_go() noexcept override { lane_.nccl().abort(); }

 private:
  struct Counts {
    Flag begun;
    Flag over;
    Flag never_set;
  };

  static Counts& counts_in(const ScratchMemory& memory) { return *reinterpret_cast<Counts*>(memory.data()); }

  void exchange(const StreamRef& stream) {
    count(&Counts::begun, stream);
    lane_.exchange(stream);
    count(&Counts::over, stream);
  }

  void count(Flag Counts::* which, const StreamRef& stream) {
    if (others_.empty()) return;
    Counts& seen = counts_in(on_host_);
    launch_signal({&(counts_in(on_device_).*which), &(seen.*which), &seen.never_set, nullptr, 0}, stream);
  }

  ScratchMemory on_device_;
  ScratchMemory on_host_;
  NcclLane lane_;
  std::vector<int> others_;
  Failure aborted_;
};

}  // namespace

std::unique_ptr<Endpoint> make_nccl_endpoint(std::shared_ptr<NcclCommunicator> nccl, int device) {
  return std::make_unique<NcclEndpoint>(std::move(nccl), device);
}

std::unique_ptr<Line> make_nccl_line(std::shared_ptr<NcclCommunicator> nccl, const Traffic& traffic,
                                     Wiring& wiring, int device) {
  return std::make_unique<NcclLine>(std::move(nccl), traffic, wiring, device);
}

}  // namespace twinmem::mpi::detail
