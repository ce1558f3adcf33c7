// Defines the results that twinmem-info collects. The names of the members are the keys of its JSON output.
#pragma once

#include <nlohmann/json.hpp>

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace twinmem::info {

/// Describes how twinmem was built.
struct Build {
  std::string version, compiler;
  /// `parts` maps each part that was built to its version, or to a remark.
  std::map<std::string, std::string> parts;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Build, version, compiler, parts)

/// Holds the speed of copies between one kind of host memory and the device.
struct CopySpeed {
  std::string memory;
  double up_bytes_per_second = 0, down_bytes_per_second = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CopySpeed, memory, up_bytes_per_second, down_bytes_per_second)

/// Describes a rank's current device.
struct Device {
  int index = 0, count = 0;
  std::string model;
  std::string identity;  ///< Ranks that share a device have the same identity. It is empty on `cpu`.
  std::size_t bytes = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Device, index, count, model, identity, bytes)

/// Describes one rank.
struct Process {
  std::string host;
  std::string backend, why;  ///< Both are empty if twinmem did not start.
  Device device;
  std::size_t host_bytes = 0, pinned_budget_bytes = 0;
  int copy_threads = 0;
  std::map<std::string, std::string> settings;
  std::vector<CopySpeed> links;
  std::vector<std::string> warnings;
  std::string error;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Process, host, backend, why, device, host_bytes, pinned_budget_bytes,
                                   copy_threads, settings, links, warnings, error)

/// Describes the MPI library.
struct Mpi {
  std::string library;  ///< `library` is empty if MPI was not used.
  std::string thread_level;
  bool gpu_aware = false;
  std::string gpu_support;  ///< This says why MPI does or does not count as GPU-aware.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mpi, library, thread_level, gpu_aware, gpu_support)

/// Describes the transport between two ranks. They represent all pairs of the same `kind`, such as ranks on
/// one node.
struct PeerRoute {
  std::string kind;
  int from = 0, to = 0;
  std::string transport, why;
  std::string error;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PeerRoute, kind, from, to, transport, why, error)

/// Holds the result of a halo exchange over all ranks with the transport `asked`. The times are those of the
/// slowest rank.
struct TransportTrial {
  std::string asked;
  /// `used` lists every transport that a plain exchange used, from any rank to any peer.
  std::string used;
  /// `refusal` says why no plan could be made with the transport, or that no peer used it. Neither counts as
  /// a failure.
  std::string refusal;
  double plain_seconds = 0, bound_seconds = 0;
  bool ghosts_right = false;
  std::string error;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TransportTrial, asked, used, refusal, plain_seconds, bound_seconds,
                                   ghosts_right, error)

/// Says what becomes of an MPI call on a device buffer under twinmem-run.
struct MpiCall {
  std::string call;
  std::string path;  ///< `path` says where the data was staged, if anywhere.
  std::string error;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MpiCall, call, path, error)

struct Findings {
  Build build;
  Mpi mpi;
  std::vector<Process> ranks;
  std::vector<PeerRoute> peers;
  std::vector<TransportTrial> exchanges;
  std::vector<MpiCall> mpi_calls;
  std::vector<std::string> suggestions;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Findings, build, mpi, ranks, peers, exchanges, mpi_calls, suggestions)

/// Returns `json` as text. It replaces bytes that are not UTF-8, which a host name or a setting may contain.
inline std::string json_text(const nlohmann::json& json) {
  return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Returns a sentence for each setting that the user should change.
std::vector<std::string> suggestions_for(const Findings& findings);
/// Returns the findings as the text that twinmem-info prints.
std::string to_text(const Findings& findings);

}  // namespace twinmem::info
