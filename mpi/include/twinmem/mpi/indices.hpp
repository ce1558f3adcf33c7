// Defines the integer types that identify the entries of an unstructured mesh.
#pragma once

#include <cstdint>

namespace twinmem::mpi {

/// Gives the position of an entry in this rank's arrays.
using Index = std::int32_t;
/// Identifies an entry across all ranks.
using GlobalId = std::int64_t;

}  // namespace twinmem::mpi
