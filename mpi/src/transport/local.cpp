// The `local` transport carries what a rank sends to itself. One kernel packs into a buffer, and the next
// unpacks from it. Most patterns need no buffer, and copy from field to field instead.
#include "transport/transport.hpp"

namespace twinmem::mpi::detail {
namespace {

class LocalConnection final : public Connection {
 public:
  using Connection::Connection;

  void prepare(const Messages& messages) override {
    context().host_work ? reserve(pinned_, messages.out, Side::Host)
                        : reserve(on_device_, messages.out, Side::Device);
  }

  bool try_release(const ReleaseLimits& /*limits*/, bool /*peers_have_shut_down*/) noexcept override {
    pinned_.release_idle();
    on_device_.release_idle();
    return true;
  }

 private:
  ScratchMemory pinned_;  // Both the host and kernels can use this buffer.
  ScratchMemory on_device_;
};

class LocalTransport final : public Transport {
 public:
  LocalTransport() : Transport(Route::Kind::LocalCopy) {}

  Support supports(const PeerInfo& peer, DriverKind /*driver*/) const override {
    const bool mpi_is_requested = peer.either_requests(TransportOption::Staged) ||
                                  (peer.either_requests(TransportOption::Direct) && peer.both_have_devices());
    return peer.is_self && !mpi_is_requested ? Support{true, "it is this rank"} : Support{false};
  }

  void lay_out(Messages& messages, std::size_t& next_base) const override {
    messages.out.base = next_base++;
    for (PeerMessages& peer : messages.peers) {
      messages.out.append(peer.out);
      peer.in = peer.out;
    }
  }

  std::unique_ptr<Connection> connect(ConnectionContext& context) override {
    return std::make_unique<LocalConnection>(context);
  }
};

}  // namespace

std::unique_ptr<Transport> make_local_transport(const TransportContext& /*context*/) {
  return std::make_unique<LocalTransport>();
}

}  // namespace twinmem::mpi::detail
