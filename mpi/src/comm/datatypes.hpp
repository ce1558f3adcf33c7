// What a single message needs to know of its datatype.
#pragma once

#include <cstddef>

#include "comm/calls.hpp"

namespace twinmem::mpi::detail {

/// The bytes that `count` elements of a datatype lie in.
struct Footprint {
  MPI_Count offset = 0;
  std::size_t bytes = 0;
  std::size_t element_bytes = 0;
  bool contiguous = true;
  bool in_order = true;  ///< part of an element is a prefix of its bytes
};

/// Throws `Error` for a null datatype, and `OutOfMemory` for a count that overflows.
Footprint footprint_of(std::size_t count, MPI_Datatype type);

/// A count and a datatype that MPI's `int` arguments can hold.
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
