#pragma once

#include <cstddef>

#include "datatype/constructor.hpp"

namespace twinmem::mpi::detail {

/// Expresses any count as an `int` count and a datatype. A count above `INT_MAX` becomes one element of a
/// derived datatype, which this object owns.
class IntCount {
 public:
  IntCount(std::size_t count, MPI_Datatype type);

  int count() const { return count_; }
  MPI_Datatype type() const { return type_; }

 private:
  int count_;
  MPI_Datatype type_;
  OwnedType derived_;
};

}  // namespace twinmem::mpi::detail
