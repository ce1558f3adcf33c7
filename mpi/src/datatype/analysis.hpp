#pragma once

#include "datatype/constructor.hpp"
#include "datatype/layout.hpp"

namespace twinmem::mpi::detail {

/// Describes a datatype, as the constructors that made it define it.
struct TypeAnalysis {
  std::size_t size = 0;  ///< This is the packed size of one element.
  std::int64_t extent = 0;
  ByteBounds bounds;   ///< These bound the bytes of one element.
  bool is_run = true;  ///< One element is contiguous, and its bytes are in their packed order.
                       /// The elements are runs that follow each other from the buffer's address, which is
                       /// also their lower bound.
  bool is_dense = true;
  TypeLayout layout;
  /// This committed datatype has the same type signature and size, and no gaps. It is null if `size` is 0.
  OwnedType packed;
};

/// Throws `Error` for a constructor that MPI 4.1 does not have, and for a datatype that is nested more than
/// 2,000 deep.
TypeAnalysis analyse(MPI_Datatype type);

}  // namespace twinmem::mpi::detail
