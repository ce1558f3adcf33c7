#pragma once

#include <cstddef>
#include <memory>

#include "comm/calls.hpp"
#include "services/access.hpp"

namespace twinmem::mpi::detail {

/// The bytes that `count` elements of a committed datatype occupy, from the lowest of them. Null if an
/// element is too large to examine. The datatype keeps the answer, since the first call scans an element's
/// extent.
std::shared_ptr<const WrittenBytes> bytes_written_by(std::size_t count, MPI_Datatype type, MPI_Comm comm);

}  // namespace twinmem::mpi::detail
