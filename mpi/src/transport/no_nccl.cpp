// This file takes the place of the `nccl` transport in a build without NCCL's header.
#include <twinmem/error.hpp>

#include "transport/transport.hpp"

namespace twinmem::mpi::detail {
namespace {

class MissingNcclTransport final : public Transport {
 public:
  MissingNcclTransport() : Transport(Route::Kind::Nccl) {}

  Support supports(const PeerInfo& peer, DriverKind /*driver*/) const override {
    if (!peer.both_have_devices() || !peer.either_requests(TransportOption::Nccl)) return {false};
    throw Error("the transport 'nccl' was asked for, but twinmem was built with TWINMEM_ENABLE_NCCL=OFF");
  }
  // No peer gets this transport, so these two are never called.
  void lay_out(Messages& /*messages*/, std::size_t& /*next_base*/) const override {}
  std::unique_ptr<Connection> connect(ConnectionContext& /*context*/) override { return nullptr; }
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(const TransportContext& /*context*/) {
  return std::make_unique<MissingNcclTransport>();
}

}  // namespace twinmem::mpi::detail
