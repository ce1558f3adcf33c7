#pragma once

namespace twinmem::interpose {

/// Names the environment variable in which twinmem-run stores its process ID. The program inherits that ID
/// through `exec`, so it can tell itself from its child processes.
inline constexpr const char* launched_pid_variable = "_TWINMEM_RUN_PROCESS";

}  // namespace twinmem::interpose
