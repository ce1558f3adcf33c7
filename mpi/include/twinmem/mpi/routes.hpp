// Declares the structs in which `Plan::routes` says which transport serves each peer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <twinmem/export.hpp>

namespace twinmem::mpi {

/// Says how device fields reach one peer.
struct Route {
  /// Names the transport.
  enum class Kind : std::uint8_t { LocalCopy, Ipc, Nccl, Direct, Staged };

  Kind kind;                  ///< `kind` is the transport that was chosen.
  std::string reason;         ///< `reason` explains the choice to people.
  std::size_t min_bytes = 0;  ///< Messages smaller than `min_bytes` are staged instead.
};

/// Returns the name of the transport `kind` as the manual spells it, such as "ipc" or "local copy".
TWINMEM_EXPORT std::string_view name_of(Route::Kind kind);

/// Holds the routes to one peer.
struct PeerRoutes {
  int rank;                    ///< `rank` is the peer's rank in the plan's communicator.
  Route plain;                 ///< `plain` serves `exchange` and `begin`.
  std::optional<Route> bound;  ///< `bound` serves the plan's latest `bind`, if there has been one.
};

/// Holds as data what `explain` returns as text.
struct Routes {
  std::vector<PeerRoutes> peers;  ///< The peers are in the order of their ranks.
  /// This says what to change if the exchange of the plan's latest `bind` blocks, and is empty otherwise.
  std::string why_bound_exchanges_block;
};

}  // namespace twinmem::mpi
