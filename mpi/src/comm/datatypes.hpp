// Works out which bytes a message of an MPI datatype occupies, and passes counts above `INT_MAX` to MPI.
#pragma once

#include <cstddef>

#include "comm/calls.hpp"

namespace twinmem::mpi::detail {

/// Describes the range of bytes that `count` elements of a datatype span, relative to the buffer's address.
struct Footprint {
  MPI_Count offset = 0;
  std::size_t bytes = 0;
  std::size_t element_bytes = 0;
  bool contiguous = true;
  /// `in_order` is true if a partly received element is known to fill a prefix of the element's bytes.
  bool in_order = true;
};

/// Returns the footprint of `count` elements of `type`. Throws `Error` for a null datatype, and `OutOfMemory`
/// for a count that overflows.
Footprint footprint_of(std::size_t count, MPI_Datatype type);

/// Expresses any count as an `int` count and a datatype. A count above `INT_MAX` becomes one element of a
/// derived datatype, which this object owns.
class IntCount {
 public:
  IntCount(std::size_t count, MPI_Datatype type);
  IntCount(const IntCount&) = delete;
  IntCount& operator=(const IntCount&) = delete;
  ~IntCount() {
    if (derived_) MPI_Type_free(&type_);
  }

  int count() const { return count_; }
  MPI_Datatype type() const { return type_; }

 private:
  int count_;
  MPI_Datatype type_;
  bool derived_ = false;
};

}  // namespace twinmem::mpi::detail
