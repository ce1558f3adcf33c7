// The `staged` transport: kernels pack into pinned host memory, which any MPI can send. It serves every peer
// and cargo.
#include "transport/staged_line.hpp"
#include "transport/staging.hpp"
#include "transport/through_mpi.hpp"

namespace twinmem::mpi::detail {

namespace {

class StagedEndpoint final : public MpiEndpoint {
 public:
  explicit StagedEndpoint(int device) : device_(device) {}

  void provide(const Traffic& traffic, Round& round) override {
    round.bases[traffic.out.base] = out_.reserve(traffic.out.bytes, device_, round.last_unpack);
    round.bases[traffic.in.base] = in_.reserve(traffic.in.bytes, device_, round.last_unpack);
  }

  void release_idle() noexcept override {
    out_.release_idle();
    in_.release_idle();
  }

 private:
  int device_;
  Staging out_;
  Staging in_;
};

class StagedChannel final : public Channel {
 public:
  explicit StagedChannel(int device) : device_(device) {}

  std::string_view name() const override { return "staged"; }

  Verdict judge(const Meeting& meeting) const override {
    if (!meeting.asked_for(Transport::Staged)) return {true, meeting.passed_over};
    return {true, meeting.own.wanted == Transport::Staged ? "asked for" : "the peer asked for it"};
  }

  void lay_out(Traffic& traffic, std::size_t& next_base) const override {
    lay_out_for_mpi(traffic, next_base);
  }
  std::unique_ptr<Endpoint> make_endpoint() override { return std::make_unique<StagedEndpoint>(device_); }

  bool line_calls_mpi(int /*rank*/) const override { return true; }
  void wire(const Traffic& traffic, Wiring& wiring) override {
    if (!traffic.routes.empty()) wiring.lines.push_back(make_staged_line(traffic, wiring, device_));
  }

 private:
  int device_;
};

}  // namespace

std::unique_ptr<Channel> make_staged_channel(const ChannelContext& context) {
  return std::make_unique<StagedChannel>(context.device);
}

}  // namespace twinmem::mpi::detail
