// The `direct` transport: kernels pack into device memory, which a GPU-aware MPI sends.
#include <fmt/core.h>

#include "services/sharing.hpp"
#include "transport/through_mpi.hpp"

namespace twinmem::mpi::detail {

namespace {

/// A GPU-aware MPI cuts large messages as suits it.
constexpr Framing in_one_piece = {.chunked = false};

class DirectEndpoint final : public MpiEndpoint {
 public:
  explicit DirectEndpoint(int device) : device_(device) {}

  void provide(const Traffic& traffic, Round& round) override {
    reserve(out_, traffic.out, round);
    reserve(in_, traffic.in, round);
  }

 private:
  void reserve(DeviceBuffer& buffer, const BufferLayout& layout, Round& round) const {
    if (layout.bytes > buffer.bytes()) {
      round.last_unpack.wait_on_host();
      buffer = {};
      buffer = DeviceBuffer(layout.bytes, device_, false);
    }
    round.bases[layout.base] = buffer.data();
  }

  int device_;
  DeviceBuffer out_;
  DeviceBuffer in_;
};

class DirectChannel final : public Channel {
 public:
  explicit DirectChannel(int device) : device_(device) {}

  std::string_view name() const override { return "direct"; }
  bool gives_mpi_device_memory() const override { return true; }

  Verdict judge(const Meeting& meeting) const override {
    // Such an MPI calls CUDA, and so can be held up by the very stream that waits for it.
    if (meeting.asked_for(Transport::Staged) || meeting.use == Use::Bound) return {false};
    if (!meeting.both_have_devices()) return {false, "a rank has no device"};
    if (meeting.asked_for(Transport::Direct)) {
      if (meeting.on_one_node() && meeting.gpu_support() == GpuSupport::StaleIpcHandles)
        return {false, std::string(describe(GpuSupport::StaleIpcHandles)), true};
      const bool allowed = allows_direct(meeting.gpu_support());
      return {allowed, allowed ? "asked for" : "MPI is GPU-aware at only one end"};
    }
    if (meeting.on_one_node()) return {false};
    return {meeting.direct_by_default(),
            fmt::format("{}, and {}", meeting.passed_over, describe(meeting.gpu_support()))};
  }

  /// The host cannot pack into device memory. The message looks the same to MPI, so the peer need not know.
  std::optional<Framing> stand_in_for(const Cargo& cargo) const override {
    return cargo.host_fields ? std::optional(in_one_piece) : std::nullopt;
  }

  void lay_out(Traffic& traffic, std::size_t& next_base) const override {
    for (Route& route : traffic.routes) route.framing = in_one_piece;
    lay_out_for_mpi(traffic, next_base);
  }
  std::unique_ptr<Endpoint> make_endpoint() override { return std::make_unique<DirectEndpoint>(device_); }
  void wire(const Traffic& /*traffic*/, Wiring& /*wiring*/) override {}

 private:
  int device_;
};

}  // namespace

std::unique_ptr<Channel> make_direct_channel(const ChannelContext& context) {
  return std::make_unique<DirectChannel>(context.device);
}

}  // namespace twinmem::mpi::detail
