#include <fmt/format.h>

#include "base/sizes.hpp"
#include "findings.hpp"

namespace twinmem::info {
namespace {

using detail::format_bytes;

std::string text_of(const Build& build) {
  std::string text = fmt::format("twinmem {}, built with {}\n", build.version, build.compiler);
  for (const char* part : {"cuda", "mpi", "nccl", "kokkos", "fortran", "twinmem-run", "libraries"}) {
    const auto found = build.parts.find(part);
    text += fmt::format("  {:<12} {}\n", part, found == build.parts.end() ? "not built" : found->second);
  }
  return text;
}

std::string text_of(const Mpi& mpi) {
  if (mpi.library.empty()) return "";
  return fmt::format("\n{}\n  thread level {}\n  GPU support  {}\n", mpi.library, mpi.thread_level,
                     mpi.gpu_aware ? "yes" : "not used (twinmem works without it): " + mpi.gpu_support);
}

std::string text_of(std::size_t rank, const Process& process) {
  std::string text = fmt::format("Rank {} on {}\n", rank, process.host);
  const Device& device = process.device;
  if (!process.backend.empty())
    text += fmt::format("  backend      {}, since {}\n", process.backend, process.why);
  if (!device.identity.empty()) {
    text += fmt::format("  device       {} of {}: {}, {}, {}\n", device.index, device.count, device.model,
                        format_bytes(device.bytes), device.identity);
  }
  for (const CopySpeed& link : process.links) {
    text += fmt::format("  {:<12} {:.1f} GB/s up, {:.1f} GB/s down\n", link.memory,
                        link.up_bytes_per_second / 1e9, link.down_bytes_per_second / 1e9);
  }
  for (const std::string& warning : process.warnings) text += fmt::format("  warning      {}\n", warning);
  if (!process.error.empty()) text += fmt::format("  FAILED       {}\n", process.error);
  return text;
}

std::string text_of(const PeerRoute& peer) {
  return fmt::format(
      "  to {} ({} to {}): {}\n", peer.kind, peer.from, peer.to,
      peer.error.empty() ? fmt::format("{} {}", peer.transport, peer.why) : "FAILED: " + peer.error);
}

std::string text_of(const TransportTrial& trial) {
  if (!trial.refusal.empty()) return fmt::format("  {:<7} refused: {}\n", trial.asked, trial.refusal);
  if (!trial.ghosts_right) return fmt::format("  {:<7} FAILED: {}\n", trial.asked, trial.error);
  return fmt::format("  {:<7} {:8.1f} us plain, {:8.1f} us bound, every ghost right; used {}\n", trial.asked,
                     trial.plain_seconds * 1e6, trial.bound_seconds * 1e6, trial.used);
}

}  // namespace

std::string to_text(const Findings& findings) {
  std::string text = text_of(findings.build) + text_of(findings.mpi) + '\n';
  for (std::size_t rank = 0; rank < findings.ranks.size(); ++rank)
    text += text_of(rank, findings.ranks[rank]);
  const Process& first = findings.ranks.front();
  if (!first.settings.empty()) text += "\nSettings on rank 0\n";
  for (const auto& [name, value] : first.settings) text += fmt::format("  {}={}\n", name, value);
  if (!findings.peers.empty()) text += "\nTransports\n";
  for (const PeerRoute& peer : findings.peers) text += text_of(peer);
  if (!findings.mpi_calls.empty()) text += "\nDevice buffers in MPI's own calls, under twinmem-run\n";
  for (const MpiCall& tried : findings.mpi_calls)
    text +=
        fmt::format("  {}: {}\n", tried.call, tried.error.empty() ? tried.path : "FAILED: " + tried.error);
  if (!findings.exchanges.empty()) text += "\nA periodic halo of 64^3 doubles on each rank\n";
  for (const TransportTrial& trial : findings.exchanges) text += text_of(trial);
  if (first.backend == "sim" && !first.links.empty())
    text += "\nThe times are those of a simulated device, and say nothing of a GPU.\n";
  if (!findings.suggestions.empty())
    text += fmt::format("\nSuggestions\n  {}\n", fmt::join(findings.suggestions, "\n  "));
  return text;
}

}  // namespace twinmem::info
