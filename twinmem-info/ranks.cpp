#include "ranks.hpp"

#include <array>

#include <twinmem/mpi.hpp>

#include "comm/gpu_support.hpp"
#include "exchanges.hpp"
#include "mpi_calls.hpp"
#include "plain_mpi.hpp"
#include "process.hpp"

namespace twinmem::info {
namespace {

Mpi describe_mpi(int level) {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text = {};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string library = text.data();
  const std::map<int, const char*> levels = {{MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
                                             {MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
                                             {MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
                                             {MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"}};
  const mpi::detail::GpuSupport support = mpi::detail::gpu_support_of_mpi();
  return {library.substr(0, library.find_first_of(",\n")), levels.at(level),
          support == mpi::detail::GpuSupport::Complete, std::string(mpi::detail::describe(support))};
}

constexpr std::array peer_kinds = {"itself", "a rank on the same device", "a rank on the same node",
                                   "a rank on another node"};

/// Returns the index in `peer_kinds` that describes how the two ranks are related.
std::size_t kind_of(const Process& one, const Process& other) {
  if (&one == &other) return 0;
  if (one.host != other.host) return 3;
  return !one.device.identity.empty() && one.device.identity == other.device.identity ? 1 : 2;
}

/// Probes the first pair of ranks of each kind. Only rank 0 needs to pass `ranks`, and only rank 0 gets the
/// result.
std::vector<PeerRoute> probe_peers(const std::vector<Process>& ranks) {
  constexpr int nobody = -1;
  std::array<std::array<int, 2>, peer_kinds.size()> pairs = {};
  pairs.fill({nobody, nobody});
  for (std::size_t from = 0; from < ranks.size(); ++from) {
    for (std::size_t to = from; to < ranks.size(); ++to) {
      std::array<int, 2>& pair = pairs.at(kind_of(ranks[from], ranks[to]));
      if (pair[0] == nobody) pair = {static_cast<int>(from), static_cast<int>(to)};
    }
  }
  MPI_Bcast(pairs.data(), 2 * pairs.size(), MPI_INT, 0, MPI_COMM_WORLD);
  std::vector<PeerRoute> peers;
  for (std::size_t kind = 0; kind < pairs.size(); ++kind) {
    const auto [from, to] = pairs.at(kind);
    if (from == nobody) continue;
    const std::vector<PeerRoute> results = gather_to_root(probe_pair(peer_kinds.at(kind), from, to));
    if (!results.empty()) peers.push_back(results.at(static_cast<std::size_t>(from)));
  }
  return peers;
}

}  // namespace

std::optional<Findings> inspect_all_ranks(bool measures) {
  int level = MPI_THREAD_SINGLE;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  Findings findings;
  findings.mpi = describe_mpi(level);
  Process process = start_process();
  if (true_on_all_ranks(process.error.empty()))
    run_and_keep_error(process.error, [] { mpi::select_device(MPI_COMM_WORLD); });
  describe(process);
  const bool can_exchange = true_on_all_ranks(process.error.empty());
  if (measures) measure_copy_speeds(process);
  findings.ranks = gather_to_root(process);
  if (can_exchange) findings.peers = probe_peers(findings.ranks);
  if (can_exchange && measures) findings.exchanges = measure_transports();
  const bool reports = world_rank() == 0;
  if (can_exchange && reports) findings.mpi_calls = try_mpi_calls();
  MPI_Finalize();
  return reports ? std::optional(findings) : std::nullopt;
}

}  // namespace twinmem::info
