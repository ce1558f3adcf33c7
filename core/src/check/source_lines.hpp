#pragma once

#include <string>

namespace twinmem::detail {

/// Returns the commands that print the source lines of a faulting `instruction` and of its callers, each as
/// " [addr2line ...]". Call it from the fault's handler. There is one command for each of the program's own
/// binaries on the stack, innermost first. Frames in system and runtime libraries are left out, unless the
/// stack has no others.
std::string addr2line_commands(const void* instruction);

}  // namespace twinmem::detail
