// Finds the bytes that a receive writes, for datatypes that may have gaps.
#pragma once

#include <cstddef>
#include <memory>

#include "comm/calls.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

/// Returns the bytes that `count` elements of a committed datatype occupy, as offsets from the lowest byte.
/// Returns null if an element is too large to examine. The first call scans the extent of an element, so the
/// result is cached in an attribute of the datatype.
std::shared_ptr<const WrittenBytes> bytes_written_by(std::size_t count, MPI_Datatype type, MPI_Comm comm);

}  // namespace twinmem::mpi::detail
