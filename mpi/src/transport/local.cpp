// The `local` transport, from a rank to itself: one kernel packs into a buffer, and the next unpacks from it.
#include "transport/channel.hpp"
#include "transport/staging.hpp"

namespace twinmem::mpi::detail {

namespace {

class LocalEndpoint final : public Endpoint {
 public:
  explicit LocalEndpoint(int device) : device_(device) {}

  void provide(const Traffic& traffic, Round& round) override {
    const std::size_t bytes = traffic.out.bytes;
    if (round.host_fields) {
      round.last_unpack.wait_on_host();
      round.bases[traffic.out.base] = on_host_.reserve(bytes, device_, round.last_unpack);
      return;
    }
    if (bytes > on_device_.bytes()) {
      round.last_unpack.wait_on_host();
      on_device_.release_idle();
      on_device_ = ScratchMemory::on_device(bytes, device_);
    }
    round.last_unpack.wait_on(round.stream);
    round.bases[traffic.out.base] = on_device_.data();
  }

  void release_idle() noexcept override {
    on_host_.release_idle();
    on_device_.release_idle();
  }

 private:
  int device_;
  Staging on_host_;  // which both the host and kernels can use
  ScratchMemory on_device_;
};

class LocalLine final : public Line {
 public:
  LocalLine(const Traffic& traffic, Wiring& wiring, int device)
      : buffer_((wiring.host_fields ? ScratchMemory::pinned : ScratchMemory::on_device)(traffic.out.bytes,
                                                                                        device)) {
    wiring.bases[traffic.out.base] = buffer_.data();
  }

 private:
  ScratchMemory buffer_;
};

class LocalChannel final : public Channel {
 public:
  explicit LocalChannel(int device) : device_(device) {}

  std::string_view name() const override { return "local copy"; }
  bool allows_copies_in_place() const override { return true; }

  Verdict judge(const Meeting& meeting) const override {
    const bool through_mpi = meeting.asked_for(Transport::Staged) ||
                             (meeting.asked_for(Transport::Direct) && meeting.both_have_devices());
    return meeting.with_self && !through_mpi ? Verdict{true, "it is this rank"} : Verdict{false};
  }

  void lay_out(Traffic& traffic, std::size_t& next_base) const override {
    traffic.out.base = next_base++;
    for (Route& route : traffic.routes) {
      traffic.out.append(route.out);
      route.in = route.out;
    }
  }
  std::unique_ptr<Endpoint> make_endpoint() override { return std::make_unique<LocalEndpoint>(device_); }

  void wire(const Traffic& traffic, Wiring& wiring) override {
    if (!traffic.routes.empty())
      wiring.lines.push_back(std::make_unique<LocalLine>(traffic, wiring, device_));
  }

 private:
  int device_;
};

}  // namespace

std::unique_ptr<Channel> make_local_channel(const ChannelContext& context) {
  return std::make_unique<LocalChannel>(context.device);
}

}  // namespace twinmem::mpi::detail
