#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <twinmem/config.hpp>

namespace twinmem::detail {

/// Returns the process's environment, as "NAME=value".
std::vector<std::string_view> environment();

/// Applies the `TWINMEM_*` variables and checks the result. A bad value throws `Error`, and an unknown name
/// gives a warning.
Config with_environment(Config config, std::span<const std::string_view> variables);

/// Reads settings from lines such as "device_budget = 4 GiB", whose names may be in any case and lack
/// "TWINMEM_". Throws `Error` for an unknown name too.
TWINMEM_EXPORT Config config_from(std::span<const std::string_view> lines);

/// Returns each variable's name and value, as people would type it. Sizes are rounded, and what is unset is
/// empty.
TWINMEM_EXPORT std::map<std::string, std::string> as_text(const Config& config);

/// Holds this process's rank and the number of ranks, as an MPI launcher has put them in the environment.
struct LauncherRank {
  int rank = 0;
  int ranks = 1;
  bool knows_ranks = true;  ///< If it is false, `ranks` says only that there may be several.
};
LauncherRank rank_from_environment();

/// Returns how many threads may work on host memory at once.
TWINMEM_EXPORT int copy_threads(const Config& config);

}  // namespace twinmem::detail
