#pragma once

#include <utility>
#include <vector>

#include "comm/calls.hpp"

namespace twinmem::mpi::detail {

/// Returns true for a datatype that MPI defines, and that nobody may free.
bool is_predefined(MPI_Datatype type);

/// Owns a handle of a datatype, and frees it unless it is predefined.
class OwnedType {
 public:
  OwnedType() = default;
  explicit OwnedType(MPI_Datatype type) : type_(type) {}
  OwnedType(OwnedType&& other) noexcept : type_(std::exchange(other.type_, MPI_DATATYPE_NULL)) {}
  OwnedType& operator=(OwnedType&& other) noexcept {
    std::swap(type_, other.type_);
    return *this;
  }
  OwnedType(const OwnedType&) = delete;
  OwnedType& operator=(const OwnedType&) = delete;
  ~OwnedType();

  MPI_Datatype get() const { return type_; }
  void commit() { check(MPI_Type_commit(&type_), "MPI_Type_commit"); }

 private:
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
};

/// Returns a datatype of `extent` bytes that holds one `element`, at `displacement`.
OwnedType placed_at(MPI_Datatype element, MPI_Aint displacement, MPI_Aint extent);

inline OwnedType committed(OwnedType type) {
  type.commit();
  return type;
}

/// Describes the call that made a derived datatype.
struct Constructor {
  int combiner = MPI_COMBINER_NAMED;
  /// These are the call's integers and addresses in the order of its parameters, whether or not it took large
  /// counts.
  std::vector<MPI_Count> numbers;
  std::vector<OwnedType> types;
};

Constructor constructor_of(MPI_Datatype derived);

}  // namespace twinmem::mpi::detail
