#pragma once

#include <cstdint>

namespace twinmem::mpi {

/// The position of an entry in this rank's arrays.
using Index = std::int32_t;
/// What all ranks call an entry.
using GlobalId = std::int64_t;

}  // namespace twinmem::mpi
