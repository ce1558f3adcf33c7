#pragma once

namespace twinmem::interpose {

/// The variable in which twinmem-run leaves its process's number, which the program keeps and its children do
/// not.
inline constexpr const char* launched_process = "_TWINMEM_RUN_PROCESS";

}  // namespace twinmem::interpose
