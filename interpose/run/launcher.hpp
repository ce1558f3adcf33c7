#pragma once

#include <cstdlib>

namespace twinmem::interpose {

/// Names the environment variable in which twinmem-run stores its process ID. The program inherits that ID
/// through `exec`, so it can tell itself from its child processes.
inline constexpr const char* launched_pid_variable = "_TWINMEM_RUN_PROCESS";

/// Keeps the program from warning at exit that nothing was intercepted.
inline void note_that_launcher_is_of_use() {
  if (std::getenv(launched_pid_variable) != nullptr) setenv(launched_pid_variable, "", 1);
}

}  // namespace twinmem::interpose
