// What twinmem-info learns. The members' names are the keys of its JSON.
#pragma once

#include <nlohmann/json.hpp>

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace twinmem::info {

struct Build {
  std::string version, compiler;
  std::map<std::string, std::string> parts;  ///< those that were built, each with a version or a remark
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Build, version, compiler, parts)

/// The speed of one kind of host memory to and from the device.
struct Link {
  std::string memory;
  double up_bytes_per_second = 0, down_bytes_per_second = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Link, memory, up_bytes_per_second, down_bytes_per_second)

struct Device {
  int index = 0, count = 0;
  std::string model;
  std::string identity;  ///< the same on ranks that share it; empty on `cpu`
  std::size_t bytes = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Device, index, count, model, identity, bytes)

struct Process {
  std::string host;
  std::string backend, why;  ///< empty if twinmem did not start
  Device device;
  std::size_t host_bytes = 0, pinned_budget_bytes = 0;
  int copy_threads = 0;
  std::map<std::string, std::string> settings;
  std::vector<Link> links;
  std::vector<std::string> warnings;
  std::string error;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Process, host, backend, why, device, host_bytes, pinned_budget_bytes,
                                   copy_threads, settings, links, warnings, error)

struct Mpi {
  std::string library;  ///< empty if MPI was not used
  std::string thread_level;
  bool gpu_aware = false;
  std::string gpu_support;  ///< why it counts as GPU-aware, or why not
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mpi, library, thread_level, gpu_aware, gpu_support)

/// Two ranks that stand for all pairs of their kind.
struct Peer {
  std::string kind;
  int from = 0, to = 0;
  std::string transport, why;
  std::string error;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Peer, kind, from, to, transport, why, error)

/// A halo exchange over all ranks, with one transport asked for. Times are the slowest rank's.
struct Trial {
  std::string asked;
  std::string used;     ///< by plain exchanges, from any rank to any peer
  std::string refusal;  ///< why no plan could be made with it, or no peer took it; neither is a fault
  double plain_seconds = 0, bound_seconds = 0;
  bool ghosts_right = false;
  std::string error;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, asked, used, refusal, plain_seconds, bound_seconds, ghosts_right,
                                   error)

struct Findings {
  Build build;
  Mpi mpi;
  std::vector<Process> ranks;
  std::vector<Peer> peers;
  std::vector<Trial> exchanges;
  std::vector<std::string> suggestions;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Findings, build, mpi, ranks, peers, exchanges, suggestions)

/// A host's name or a setting need not be UTF-8, and JSON must be.
inline std::string json_text(const nlohmann::json& json) {
  return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<std::string> suggestions_for(const Findings& findings);
std::string to_text(const Findings& findings);

}  // namespace twinmem::info
