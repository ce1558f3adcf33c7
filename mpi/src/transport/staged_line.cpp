// A bound exchange with peers behind MPI. The stream packs each chunk into pinned memory and raises a flag;
// the attendant's thread sees that and sends it. For each chunk that has arrived the thread raises a flag in
// turn, on which the stream waits.
#include "transport/staged_line.hpp"

#include <algorithm>
#include <memory>
#include <set>

#include "comm/farewells.hpp"
#include "services/scratch.hpp"
#include "transport/through_mpi.hpp"

namespace twinmem::mpi::detail {
namespace {

class StagedLine final : public Line {
 public:
  StagedLine(const Traffic& traffic, Wiring& wiring, int device)
      : routes_(traffic.routes),
        comm_(wiring.comm),
        tag_(wiring.tag),
        out_(ScratchMemory::pinned(traffic.out.bytes, device)),
        in_(ScratchMemory::pinned(traffic.in.bytes, device)) {
    wiring.bases[traffic.out.base] = out_.data();
    wiring.bases[traffic.in.base] = in_.data();
    bases_ = wiring.bases;
    for (const Route& route : routes_) {
      chunks_out_ = std::max(chunks_out_, route.out.chunks());
      chunks_in_ = std::max(chunks_in_, route.in.chunks());
    }
    flags_ = ScratchMemory::pinned((chunks_out_ + chunks_in_) * sizeof(LoneFlag), device);
    std::ranges::fill_n(flags_.data(), static_cast<std::ptrdiff_t>(flags_.bytes()), std::byte{0});
    sends_.reserve(routes_.size() * chunks_out_);
    receives_.reserve(routes_.size() * chunks_in_);
    first_receive_.resize(chunks_in_ + 1);
  }
  StagedLine(const StagedLine&) = delete;
  StagedLine& operator=(const StagedLine&) = delete;

  ~StagedLine() override {
    if (mpi_running() && receives_.any_unfinished()) {
      receives_.cancel_receives();
      or_warn("destroying a bound exchange", [&] { receives_.test(); });
    }
    receives_.any_unfinished() ? in_.abandon() : in_.release_idle();
    sends_.any_unfinished() ? out_.abandon() : out_.release_idle();
    flags_.release_idle();
  }

  void send(std::size_t chunk, Feed& feed) override {
    feed.add({FlagStep::Kind::Set, &packed_flag(chunk)});
    // A graph raises the flag sooner if no wait shares its node. Elsewhere the second call costs more than
    // that.
    if (feed.is_captured()) feed.flush();
  }

  void receive(std::size_t chunk, Feed& feed) override {
    feed.add({FlagStep::Kind::Await, &arrived_flag(chunk)});
    feed.add({FlagStep::Kind::Lower, &arrived_flag(chunk)});
  }

  Care care() const override { return Care::Serve; }

  void look() override {
    while (packed_ < chunks_out_ && read_flag(packed_flag(packed_)) != 0)
      write_flag(packed_flag(packed_++), Flag{0});
  }

  Progress serve() override {
    if (packed_ == 0) return progress_;
    if (progress_.begun == progress_.over) begin_round();
    for (; sent_ < packed_; ++sent_, ++progress_.steps) {
      for (const Route& route : routes_) {
        if (sent_ < route.out.chunks())
          sends_.send(comm_, chunk_of(route.out, sent_, bases_), route.rank, tag_);
      }
    }
    for (; arrived_ < chunks_in_ && next_has_arrived(); ++progress_.steps)
      write_flag(arrived_flag(arrived_++), Flag{1});
    if (arrived_ == chunks_in_) end_round();
    return progress_;
  }

  std::vector<int> awaited() override {
    std::set<int> ranks;
    for (Requests* requests : {&receives_, &sends_}) {
      for (std::size_t i = 0; i < requests->size(); ++i) {
        if (!requests->test(i, i + 1)) ranks.insert((*requests)[i].rank);
      }
    }
    return {ranks.begin(), ranks.end()};
  }

  void let_go() noexcept override {
    for (std::size_t chunk = 0; chunk < chunks_in_; ++chunk) let_go_of(arrived_flag(chunk));
  }

 private:
  /// The device and the host each poll flags while the other writes some.
  struct alignas(64) LoneFlag {
    Flag value;
  };

  Flag& packed_flag(std::size_t chunk) const {
    return reinterpret_cast<LoneFlag*>(flags_.data())[chunk].value;
  }
  Flag& arrived_flag(std::size_t chunk) const { return packed_flag(chunks_out_ + chunk); }

  /// The stream has packed a chunk, so it has unpacked the round before, and MPI may fill the buffer again.
  void begin_round() {
    ++progress_.begun;
    for (std::size_t chunk = 0; chunk < chunks_in_; ++chunk) {
      for (const Route& route : routes_) {
        if (chunk < route.in.chunks())
          receives_.receive(comm_, chunk_of(route.in, chunk, bases_), route.rank, tag_);
      }
      first_receive_[chunk + 1] = receives_.size();
    }
  }

  /// The last chunk also waits for the sends, since the stream may then pack again. A peer that has
  /// halted may have packed over what MPI was still sending, so it waits for any farewell to be read too.
  bool next_has_arrived() {
    if (!receives_.test(first_receive_[arrived_], first_receive_[arrived_ + 1])) return false;
    return arrived_ + 1 < chunks_in_ ||
           (sent_ == chunks_out_ && sends_.test() && !farewell_is_waiting(comm_));
  }

  void end_round() {
    ++progress_.over;
    packed_ = sent_ = arrived_ = 0;
    sends_.clear();
    receives_.clear();
  }

  std::vector<Route> routes_;
  Communicator comm_;
  int tag_;
  ScratchMemory out_;
  ScratchMemory in_;
  ScratchMemory flags_;
  std::vector<void*> bases_;
  std::size_t chunks_out_ = 1;
  std::size_t chunks_in_ = 1;

  // The attendant's.
  Progress progress_;
  std::size_t packed_ = 0;  // chunks of this round
  std::size_t sent_ = 0;
  std::size_t arrived_ = 0;
  Requests sends_;
  Requests receives_;
  std::vector<std::size_t> first_receive_;  // of each chunk, and the end
};

}  // namespace

std::unique_ptr<Line> make_staged_line(const Traffic& traffic, Wiring& wiring, int device) {
  return std::make_unique<StagedLine>(traffic, wiring, device);
}

}  // namespace twinmem::mpi::detail
