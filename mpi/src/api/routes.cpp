#include "api/routes.hpp"

#include <fmt/core.h>

namespace twinmem::mpi::detail {

std::string explain(const Routes& routes) {
  std::string text;
  for (const auto& [rank, plain, bound] : routes.peers) {
    text += fmt::format("rank {}: {} ({})", rank, mpi::name_of(plain.kind), plain.reason);
    const bool has_own_reason = bound && plain.reason.find(bound->reason) == std::string::npos;
    if (bound && bound->kind != plain.kind) {
      text += fmt::format("; bound exchanges use {}", mpi::name_of(bound->kind));
      if (has_own_reason) text += fmt::format(" ({})", bound->reason);
    } else if (has_own_reason) {
      text += fmt::format("; for bound exchanges, {}", bound->reason);
    }
    text += '\n';
  }
  if (text.empty()) text = "no peers\n";
  if (!routes.why_bound_exchanges_block.empty())
    text +=
        fmt::format("bound exchanges block, and cannot be captured: {}\n", routes.why_bound_exchanges_block);
  return text;
}

}  // namespace twinmem::mpi::detail
