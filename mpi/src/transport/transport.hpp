// This is the interface that every transport implements.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include <twinmem/mpi/routes.hpp>

#include "transport/connection.hpp"
#include "transport/peer_info.hpp"

namespace twinmem::mpi::detail {

/// Describes the two messages that an exchange has for one peer.
struct MessageProperties {
  ExchangeMode mode;
  int rank;
  bool own_host_fields;
  bool same_side;     ///< when they compared signatures, both ranks had host fields, or neither had
  std::size_t bytes;  ///< is the size of the larger message
};

/// A `Transport` belongs to one plan. It says which peers it can serve, lays out their messages, and makes
/// the connections that move them.
class Transport {
 public:
  explicit Transport(Route::Kind kind) : kind_(kind) {}
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  Route::Kind kind() const { return kind_; }

  /// Decides from the two ranks' capabilities alone.
  virtual Support supports(const PeerInfo& peer, DriverKind driver) const = 0;
  /// Tries out the peers that `supports` has accepted, and returns a final answer for any of them. Every rank
  /// makes this call, even with no such peer.
  virtual std::map<int, Support> probe(Collective& /*collective*/, std::span<const PeerInfo> /*peers*/,
                                       DriverKind /*driver*/) {
    return {};
  }

  enum class RebuildStep : std::uint8_t {
    Begins,   ///< no kernel of this rank's plain exchanges is running
    Succeeds  ///< that now holds for every rank
  };
  /// Announces a step in giving the plan these peers, which are in increasing order.
  virtual void on_rebuild(RebuildStep /*step*/, std::span<const int> /*peers*/) noexcept {}

  /// If the transport cannot carry such messages, this returns the format in which `staged` carries them.
  virtual std::optional<WireFormat> fallback(const MessageProperties& /*properties*/) const { return {}; }
  /// Says what polling one of its connections shows of the waits for a peer.
  virtual WaitMeasure wait_measure(const ExchangeMode& /*mode*/) const { return WaitMeasure::Timed; }
  /// Places the messages, whose sizes are set, in buffers. Each buffer takes the next base address.
  virtual void lay_out(Messages& messages, std::size_t& next_base) const = 0;
  /// A plain exchange's connection must begin no round after the transport has been destroyed.
  virtual std::unique_ptr<Connection> connect(ConnectionContext& context) = 0;

 private:
  Route::Kind kind_;
};

/// Implements `Transport::fallback` for a transport that moves only device data, and sends control messages
/// through MPI. Both ends must choose alike. If only one of them has moved its fields to the host since they
/// compared signatures, their tags differ, and the mistake is found.
inline std::optional<WireFormat> fallback_unless_between_devices(const MessageProperties& properties) {
  if (!properties.same_side || properties.bytes == 0) return WireFormat{};
  if (!properties.own_host_fields) return std::nullopt;
  return WireFormat{.tag_variant = properties.mode.bound ? 0 : 1};
}

/// Holds what a transport is made from.
struct TransportContext {
  std::shared_ptr<OwnedCommunicator> comm;
  int device;
  Timeout timeout;
};

// `staged` and `direct` are in mpi.cpp, and each of the others is in the file of its name.
std::unique_ptr<Transport> make_nccl_transport(const TransportContext& context);
std::unique_ptr<Transport> make_local_transport(const TransportContext& context);
std::unique_ptr<Transport> make_ipc_transport(const TransportContext& context);
std::unique_ptr<Transport> make_direct_transport(const TransportContext& context);
std::unique_ptr<Transport> make_staged_transport(const TransportContext& context);

// These two cover all plans of the process. Only `ipc` needs them, so they are in ipc.cpp.

/// Returns true if a stream may be waiting for a peer in a plain exchange that has ended on the host.
bool any_plain_exchange_waits_on_a_stream() noexcept;
/// Frees and unmaps the shared memory that no exchange uses. It may wait for the device. Returns false if a
/// peer still has memory mapped that this rank no longer uses.
bool free_unused_transport_memory() noexcept;

}  // namespace twinmem::mpi::detail
