// This is what two ranks know of each other when they choose a transport. Both know the same, so both choose
// the same.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include <twinmem/config.hpp>

#include "comm/gpu_support.hpp"
#include "transport/messages.hpp"

namespace twinmem::mpi::detail {

/// This is the public enumeration, whose name the class `Transport` hides in this namespace.
using TransportOption = twinmem::Transport;

/// A rank sends this to each new peer.
struct Capabilities {
  std::array<char, MPI_MAX_PROCESSOR_NAME> node;
  TransportOption requested;
  bool has_device;
  bool simulated;
  GpuSupport gpu_support;  ///< is that of the rank's MPI
  bool thread_multiple;
};

struct PeerInfo {
  int rank;
  bool is_self;
  Capabilities own;
  Capabilities theirs;
  /// This is the latest reason that a preferred transport has given for not serving the peer.
  std::string why_not_preferred = {};

  bool either_requests(TransportOption transport) const {
    return own.requested == transport || theirs.requested == transport;
  }
  bool both_have_devices() const { return own.has_device && theirs.has_device; }
  bool on_one_node() const { return own.node == theirs.node; }
  GpuSupport gpu_support() const { return std::min(own.gpu_support, theirs.gpu_support); }
  /// Returns true if plain exchanges use `direct` when no transport is requested. On one node they use `ipc`,
  /// and where `ipc` cannot open the peer's memory, a GPU-aware MPI fails in the same way.
  bool direct_by_default() const { return !on_one_node() && gpu_support() == GpuSupport::Complete; }
};

/// Says whether a transport can serve a peer. `Plan::explain` shows the reason.
struct Support {
  bool supported;
  std::string reason = {};
  bool was_requested = false;  ///< the transport cannot serve the peer, although it was requested by name
  std::size_t min_bytes = 0;   ///< smaller messages than this go through `staged`
};

}  // namespace twinmem::mpi::detail
