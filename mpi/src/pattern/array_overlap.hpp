// Finds arrays of one call that share memory.
#pragma once

#include <span>

#include "pattern/call.hpp"

namespace twinmem::mpi::detail {

/// Throws `Error` if an array that the call writes may share a byte with any other of its arrays, ghosts
/// included. Arrays that interleave, as the members of an array of structures do, share none.
void require_separate_outputs(const FieldRoles& roles, std::span<const FieldLayout> fields,
                              std::span<void* const> bases);

}  // namespace twinmem::mpi::detail
