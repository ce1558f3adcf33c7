#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "transport/transport.hpp"

namespace twinmem::mpi::detail {

/// Records which transport serves each peer, for each driver.
class RouteTable {
 public:
  struct Choice {
    Transport* transport;
    WireFormat format = {};
  };

  /// Returns the peer's transport, or `staged` if that transport cannot carry such messages.
  Choice choose(const MessageProperties& properties) const;
  const Route& route(int rank, DriverKind driver) const { return entry(rank, driver).route; }
  /// Returns the transport for values that a rank sends to itself.
  Transport* local() const { return local_; }

 private:
  friend class Selector;

  struct Entry {
    Transport* transport;
    Route route;
  };
  struct Peer {
    Capabilities capabilities;
    std::array<std::optional<Entry>, 2> by_driver = {};
  };

  const Entry& entry(int rank, DriverKind driver) const {
    return peers_.at(rank).by_driver.at(static_cast<std::size_t>(driver)).value();
  }

  std::map<int, Peer> peers_;
  Transport* local_ = nullptr;
  Transport* staged_ = nullptr;
};

/// Owns a plan's transports, and is the one place that chooses among them.
class Selector {
 public:
  /// Throws `Error` if `direct` is requested of an MPI that is not GPU-aware. It tells the collective whether
  /// `nccl` is requested, and makes no agreement.
  Selector(Collective& collective, const TransportContext& context, TransportOption requested);

  /// Adds a route for that driver to each of the peers. A route for the host driver is chosen once, and a
  /// route for the stream driver is chosen again each time, since NCCL may have failed meanwhile. The caller
  /// keeps `table` only if the collective call succeeds, so that both ends of a pair know the same.
  void select(Collective& collective, std::span<const int> peers, DriverKind driver, RouteTable& table) const;

  /// Passes the step on to every transport.
  void on_rebuild(Transport::RebuildStep step, std::span<const int> peers) const noexcept;

 private:
  void exchange_capabilities(Collective& collective, std::span<const int> peers, RouteTable& table) const;

  Capabilities own_;
  std::vector<std::unique_ptr<Transport>> transports_;  // They are in the order of preference.
};

}  // namespace twinmem::mpi::detail
