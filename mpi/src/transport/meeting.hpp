// What two ranks know of each other when they choose a transport. Both know the same, so they choose alike.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include <twinmem/config.hpp>

#include "comm/gpu_support.hpp"
#include "transport/traffic.hpp"

namespace twinmem::mpi::detail {

/// What a rank tells a new peer about itself.
struct Greeting {
  std::array<char, MPI_MAX_PROCESSOR_NAME> node;
  Transport wanted;
  bool has_device;
  bool simulated;
  GpuSupport gpu_support;  ///< of its MPI
  bool threaded;           ///< any of its threads may call MPI
};

struct Meeting {
  Use use;
  int rank;
  bool with_self;
  Greeting own;
  Greeting theirs;
  std::string passed_over = {};  ///< the latest reason that a preferred channel gave for not serving
  std::string remark = {};       ///< for the end of whichever reason is given

  bool asked_for(Transport transport) const { return own.wanted == transport || theirs.wanted == transport; }
  bool both_have_devices() const { return own.has_device && theirs.has_device; }
  bool on_one_node() const { return own.node == theirs.node; }
  GpuSupport gpu_support() const { return std::min(own.gpu_support, theirs.gpu_support); }
  /// Whether plain exchanges use `direct` if no transport is asked for. On one node they use `ipc`, and where
  /// that cannot open the peer's memory, a GPU-aware MPI fails in the same way and does not fall back.
  bool direct_by_default() const { return !on_one_node() && gpu_support() == GpuSupport::Complete; }
};

/// Whether a channel serves a peer, and why or why not, in the words of `Plan::explain`.
struct Verdict {
  bool serves;
  std::string reason = {};
  bool surprising = false;      ///< it does not serve, though it was asked for by name
  std::size_t least_bytes = 0;  ///< it serves only messages of this size or more, and smaller ones are staged
};

}  // namespace twinmem::mpi::detail
