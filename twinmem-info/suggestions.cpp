#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "findings.hpp"

namespace twinmem::info {
namespace {

// A set prints a suggestion once, even if it applies to many ranks.
using Lines = std::set<std::string>;

void suggest_for_process(const Process& process, Lines& lines) {
  const auto setting = [&](const char* name) { return process.settings.at(name); };
  if (process.backend == "cpu" && setting("TWINMEM_BACKEND") == "auto") {
    lines.insert("No GPU is in use. Run on a node that has one, or set TWINMEM_BACKEND=sim to simulate one.");
  }
  if (process.backend == "cuda" && process.copy_threads == 1) {
    lines.insert("Pageable copies have one thread. Give each rank up to 8 cores, or use pinned blocks.");
  }
  if (setting("TWINMEM_CHECK") == "on")
    lines.insert("TWINMEM_CHECK is on, which is slow. Unset it for long runs.");
  if (setting("TWINMEM_POOL") == "off")
    lines.insert("TWINMEM_POOL is off, which is slow. Unset it for long runs.");
}

void suggest_for_nodes(const std::vector<Process>& ranks, Lines& lines) {
  std::map<std::string, std::vector<const Process*>> nodes;
  for (const Process& process : ranks) nodes[process.host].push_back(&process);
  for (const auto& [host, processes] : nodes) {
    std::size_t pinned = 0;
    std::set<std::string> devices;
    for (const Process* process : processes) {
      pinned += process->pinned_budget_bytes;
      devices.insert(process->device.identity);
    }
    if (processes.front()->backend != "cuda") continue;
    if (processes.size() > 1 && pinned > processes.front()->host_bytes / 10 * 9) {
      lines.insert(
          fmt::format("{} ranks may together pin all of a node's memory. Set TWINMEM_PINNED_BUDGET={:.2g}%.",
                      processes.size(), 50.0 / static_cast<double>(processes.size())));
    }
    if (devices.size() < processes.size())
      lines.insert("Ranks share a GPU, which CUDA time-slices between them. Start one rank for each GPU.");
  }
}

void suggest_for_differences(const std::vector<Process>& ranks, Lines& lines) {
  for (const auto& [name, value] : ranks.front().settings) {
    const auto other = std::ranges::find_if(ranks, [&, key = name, first = value](const Process& process) {
      return process.settings.at(key) != first;
    });
    if (other == ranks.end()) continue;
    lines.insert(fmt::format(
        "{} is '{}' on rank 0, but '{}' on rank {}. Check that the launcher treats all ranks alike.", name,
        value, other->settings.at(name), other - ranks.begin()));
  }
}

/// Suggests another transport if the configured one fails. It suggests a faster one only on a real GPU, and
/// only if the two trials used different transports.
void suggest_for_transports(const Findings& findings, Lines& lines) {
  const std::vector<TransportTrial>& trials = findings.exchanges;
  const auto chosen = std::ranges::find(trials, findings.ranks.front().settings.at("TWINMEM_TRANSPORT"),
                                        &TransportTrial::asked);
  const auto best = std::ranges::min_element(trials, {}, [](const TransportTrial& trial) {
    return std::pair(!trial.ghosts_right, trial.plain_seconds + trial.bound_seconds);
  });
  if (chosen == trials.end() || !best->ghosts_right) return;
  // Other transports served every peer in place of the configured one.
  if (!chosen->refusal.empty() && !chosen->used.empty()) return;
  constexpr double min_speedup = 1.25;
  const double gain =
      (chosen->plain_seconds + chosen->bound_seconds) / (best->plain_seconds + best->bound_seconds);
  if (!chosen->ghosts_right) {
    lines.insert(fmt::format("The transport '{}' does not work here. Set TWINMEM_TRANSPORT={}.",
                             chosen->asked, best->asked));
  } else if (findings.ranks.front().backend == "cuda" && best->used != chosen->used && gain > min_speedup) {
    lines.insert(
        fmt::format("This halo was {:.2g} times as fast with TWINMEM_TRANSPORT={}. Try that in your program.",
                    gain, best->asked));
  }
}

}  // namespace

std::vector<std::string> suggestions_for(const Findings& findings) {
  const std::vector<Process>& ranks = findings.ranks;
  if (std::ranges::any_of(ranks, [](const Process& process) { return process.settings.empty(); })) return {};
  Lines lines;
  for (const Process& process : ranks) suggest_for_process(process, lines);
  suggest_for_nodes(ranks, lines);
  suggest_for_differences(ranks, lines);
  suggest_for_transports(findings, lines);
  if (!findings.mpi.library.empty() && findings.mpi.thread_level != "MPI_THREAD_MULTIPLE")
    lines.insert("Bound exchanges between nodes will block. Use an MPI that has MPI_THREAD_MULTIPLE.");
  return {lines.begin(), lines.end()};
}

}  // namespace twinmem::info
