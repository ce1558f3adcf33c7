#include "transport/nccl_carriers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <thread>

#include "services/device.hpp"
#include "services/graphs.hpp"
#include "services/launches.hpp"
#include "services/scratch.hpp"

namespace twinmem::mpi::detail {
namespace {

/// A bound exchange's message to another rank starts with a header, which names the exchange.
constexpr std::size_t header_bytes = 16;

constexpr std::string_view out_of_order =
    "two ranks have started their exchanges in different orders; over NCCL the order must be the same on "
    "every rank, also between plans";

OwnedStream stream_on(int device) {
  const DeviceScope scope(device);
  return {};
}

/// Device buffers, and a stream of their own for NCCL: on the user's it would hold up the work that is to
/// overlap it.
class NcclLane {
 public:
  explicit NcclLane(std::shared_ptr<NcclCommunicator> nccl)
      : nccl_(std::move(nccl)),
        device_(nccl_->device()),
        owned_(stream_on(device_)),
        stream_(resolve_uncaptured(owned_, "an exchange")) {
    run_unattended(stream_);
  }

  NcclCommunicator& nccl() const { return *nccl_; }

  /// Buffers that are too small are dropped, so the pool reuses them only behind their last use.
  void provide(const Traffic& traffic, const NcclLink& link, int own_rank, std::span<void*> bases) {
    if (traffic.out.bytes > out_.bytes()) out_ = ScratchMemory::on_device(traffic.out.bytes, device_);
    if (traffic.in.bytes > in_.bytes()) in_ = ScratchMemory::on_device(traffic.in.bytes, device_);
    bases[traffic.out.base] = out_.data();
    bases[traffic.in.base] = in_.data();
    transfers_.clear();
    for (const Route& route : traffic.routes) {
      const auto span_of = [&](const MessageLayout& message, std::byte* buffer) {
        const bool has_header = traffic.use == Use::Bound && route.rank != own_rank && message.bytes != 0;
        const std::size_t header = has_header ? header_bytes : 0;
        return std::span(buffer + message.offset - header, message.bytes + header);
      };
      transfers_.push_back(
          {link.ranks.at(route.rank), span_of(route.out, out_.data()), span_of(route.in, in_.data())});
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
  void exchange(const StreamRef& stream, std::span<std::uint64_t> counts = {}) {
    if (stream.captured) keep_for_replays(nccl_);
    nccl_->exchange(transfers_, stream, counts);
  }
  /// After `join`. Never blocks.
  bool has_arrived() const { return arrived_.done(); }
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

/// Beside the data, a small message goes through MPI. So a peer that fails, disagrees or never comes is
/// found out as on any other transport. That message counts the two ranks' plain exchanges on all their
/// plans, which shows whether NCCL has matched the right messages.
class NcclEndpoint final : public Endpoint {
 public:
  NcclEndpoint(const NcclLink& link, Timeout timeout) : link_(link), timeout_(timeout), lane_(link.nccl) {}

  void provide(const Traffic& traffic, Round& round) override {
    round.last_unpack.wait_on(round.stream);
    lane_.provide(traffic, link_, round.comm.rank, round.bases);
    own_counts_.resize(traffic.routes.size());
    their_counts_.resize(traffic.routes.size());
  }

  void expect(const Traffic& traffic, std::size_t chunk, Round& round) override {
    if (chunk != 0) return;
    for (std::size_t i = 0; i < traffic.routes.size(); ++i)
      round.receives.receive(round.comm, writable_bytes_of(their_counts_[i]), traffic.routes[i].rank,
                             round.tag);
  }

  void send(const Traffic& traffic, std::size_t chunk, Milestone& /*packed*/, Round& round) override {
    if (chunk != 0) return;
    lane_.exchange(lane_.fork_from(round.stream), own_counts_);
    for (std::size_t i = 0; i < traffic.routes.size(); ++i)
      round.sends.send(round.comm, writable_bytes_of(own_counts_[i]), traffic.routes[i].rank, round.tag);
  }

  void accept(const Traffic& /*traffic*/, std::size_t chunk, Round& round) override {
    if (chunk != 0) return;
    if (own_counts_ != their_counts_) throw Error(fmt::format("twinmem: {}", out_of_order));
    lane_.join(round.stream);
    if (round.comm.size > 1) wait_for_arrival(round.comm.rank);
    lane_.nccl().check();
  }

  void let_go() noexcept override { lane_.nccl().abort(); }

 private:
  /// Another exchange may abort the communicator at any time, and after `end` no call would report that.
  void wait_for_arrival(int rank) const {
    for (const auto start = std::chrono::steady_clock::now(); !lane_.has_arrived();
         std::this_thread::yield()) {
      lane_.nccl().check();
      if (timeout_ && std::chrono::steady_clock::now() - start > *timeout_)
        throw Error(fmt::format("twinmem: NCCL's messages did not reach rank {} within {} s", rank,
                                timeout_->count()));
    }
  }

  const NcclLink& link_;
  Timeout timeout_;
  NcclLane lane_;
  std::vector<std::uint64_t> own_counts_;
  std::vector<std::uint64_t> their_counts_;
};

/// Finds messages that NCCL has delivered to the wrong bound exchange. A kernel keeps the least and the
/// greatest header that has ever come from each peer, in pinned memory, and all of those must name this
/// exchange.
class HeaderCheck {
 public:
  HeaderCheck(const Traffic& traffic, const Wiring& wiring, int device)
      : name_(static_cast<Flag>(wiring.comm.id) + (static_cast<Flag>(wiring.tag) << 40U)) {
    std::vector<BoxCopy> boxes;
    for (const Route& route : traffic.routes) {
      if (route.rank == wiring.comm.rank) continue;
      if (route.out.bytes != 0) {
        auto* const message = static_cast<std::byte*>(wiring.bases[route.out.base]) + route.out.offset;
        copy_across({Side::Device, device, {message - header_bytes, &name_, sizeof name_}});
      }
      if (route.in.bytes == 0) continue;
      for (const Combine combine : {Combine::Min, Combine::Max}) {
        boxes.push_back({dense(word, boxes.size() * sizeof(Flag), 0),
                         dense(word, route.in.offset - header_bytes, 1), word, combine, Scalar::UInt64});
      }
    }
    if (boxes.empty()) return;
    boxes_ = ScratchMemory::uploaded(std::as_bytes(std::span(boxes)), device);
    memory_ = ScratchMemory::pinned(boxes.size() * sizeof(Flag), device);
    seen_ = {reinterpret_cast<Flag*>(memory_.data()), boxes.size()};
    std::ranges::fill(seen_, name_);
    bases_ = {seen_.data(), wiring.bases[traffic.in.base]};
  }

  /// Follows NCCL's kernel.
  void launch(const StreamRef& stream) const {
    if (seen_.empty()) return;
    launch_copies({reinterpret_cast<const BoxCopy*>(boxes_.data()), seen_.size(), word.bytes()}, bases_,
                  stream);
  }
  bool has_failed() const {
    return std::ranges::any_of(seen_, [&](const Flag& header) { return read_flag(header) != name_; });
  }

 private:
  static constexpr Shape word = {sizeof(Flag)};

  Flag name_;
  ScratchMemory boxes_;
  ScratchMemory memory_;
  std::span<Flag> seen_;
  std::array<void*, 2> bases_ = {};
};

/// NCCL waits for ever. So a small kernel on each side of its own counts the rounds, and the attendant
/// watches those counts. A rank that sends only to itself needs neither.
class NcclLine final : public Line {
 public:
  NcclLine(const NcclLink& link, const Traffic& traffic, Wiring& wiring)
      : lane_(link.nccl),
        aborted_(Failure::of(wiring.comm.rank, NcclCommunicator::after_abort)),
        out_of_order_(Failure::of(wiring.comm.rank, out_of_order)) {
    const int device = link.nccl->device();
    lane_.provide(traffic, link, wiring.comm.rank, wiring.bases);
    headers_ = std::make_unique<HeaderCheck>(traffic, wiring, device);
    for (const Route& route : traffic.routes) {
      if (route.rank != wiring.comm.rank) others_.push_back(route.rank);
    }
    on_device_ = ScratchMemory::uploaded(std::array<std::byte, sizeof(Counts)>{}, device);
    on_host_ = ScratchMemory::pinned(sizeof(Counts), device);
    counts_in(on_host_) = {};
  }

  void send(std::size_t chunk, Feed& feed) override {
    if (chunk == 0 && !runs_on_users_stream(feed)) exchange(lane_.fork_from(feed.stream()));
  }
  void receive(std::size_t chunk, Feed& feed) override {
    if (chunk == 0) runs_on_users_stream(feed) ? exchange(feed.stream()) : lane_.join(feed.stream());
  }
  void gather_on(const StreamRef& stream) override { lane_.join(stream); }

  Care care() const override { return others_.empty() ? Care::None : Care::Watch; }
  bool aborts_communicator() const override { return true; }
  const Failure* trouble() const override {
    if (!lane_.nccl().aborted()) return headers_->has_failed() ? &out_of_order_ : nullptr;
    const Failure* const cause = lane_.nccl().cause_of_abort();
    return cause != nullptr ? cause : &aborted_;
  }

  Progress serve() override {
    const std::uint64_t over = read_flag(counts_in(on_host_).over);
    lane_.nccl().check();
    return {read_flag(counts_in(on_host_).begun), over};
  }

  std::vector<int> awaited() override { return others_; }
  void tell(const Failure& failure) noexcept override { end_ = failure; }
  void let_go() noexcept override { lane_.nccl().abort(end_); }

 private:
  struct Counts {
    Flag begun;
    Flag over;
    Flag never_set;
  };

  static Counts& counts_in(const ScratchMemory& memory) { return *reinterpret_cast<Counts*>(memory.data()); }

  /// A foreign stream may be the per-thread one.
  bool runs_on_users_stream(Feed& feed) const {
    return feed.takes_whole_round() &&
           (!lane_.nccl().launches_on_another_thread() || feed.stream().owned != nullptr);
  }

  void exchange(const StreamRef& stream) {
    count(&Counts::begun, stream);
    lane_.exchange(stream);
    headers_->launch(stream);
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
  std::unique_ptr<HeaderCheck> headers_;
  Failure aborted_;
  Failure out_of_order_;
  std::optional<Failure> end_;  // why the exchange has ended
};

}  // namespace

void lay_out_for_nccl(Traffic& traffic, std::size_t& next_base) {
  const std::size_t room_for_header = traffic.use == Use::Bound ? message_alignment : 0;
  traffic.out.base = next_base++;
  traffic.in.base = next_base++;
  for (Route& route : traffic.routes) {
    traffic.out.bytes += room_for_header;
    traffic.in.bytes += room_for_header;
    traffic.out.append(route.out);
    traffic.in.append(route.in);
  }
}

std::unique_ptr<Endpoint> make_nccl_endpoint(const NcclLink& link, Timeout timeout) {
  return std::make_unique<NcclEndpoint>(link, timeout);
}

std::unique_ptr<Line> make_nccl_line(const NcclLink& link, const Traffic& traffic, Wiring& wiring) {
  return std::make_unique<NcclLine>(link, traffic, wiring);
}

}  // namespace twinmem::mpi::detail
