// These functions hold what check mode needs to know of the processor. Each takes the `ucontext_t` of a
// signal.
#pragma once

#include <cstddef>

namespace twinmem::detail {

/// Describes one use of memory, by an instruction or by a library's function.
struct MemoryAccess {
  const std::byte* first;
  std::size_t least_bytes;  ///< The access covers at least this many bytes from `first`.
  std::size_t most_bytes;
  bool reads;
  bool writes;
  bool copies = false;  ///< The access writes what it has yet to read, perhaps from the other side.
  bool may_discard_lanes = false;  ///< It loads a vector, in code other than `memcpy`.
};

/// Describes the access that has faulted at `address`. On x86-64, an unknown instruction counts as an access
/// to the aligned 8 bytes around the address. On Arm, only the byte at the address is certain.
MemoryAccess faulting_access(const void* address, const void* context) noexcept;

/// Returns true if the process is traced, in which case a debugger would stop at each `SIGTRAP`.
bool is_under_debugger() noexcept;

/// Makes the thread raise `SIGTRAP` after its next instruction. Returns false if it cannot, which is so on
/// processors other than x86-64, under a debugger, and on a thread that blocks that signal.
bool begin_single_step(void* context) noexcept;
void end_single_step(void* context) noexcept;

}  // namespace twinmem::detail
