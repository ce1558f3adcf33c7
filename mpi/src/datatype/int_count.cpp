#include "datatype/int_count.hpp"

#include <array>
#include <climits>

namespace twinmem::mpi::detail {

IntCount::IntCount(std::size_t count, MPI_Datatype type) : count_(static_cast<int>(count)), type_(type) {
  if (count <= INT_MAX) return;
  constexpr std::size_t block = std::size_t{1} << 30U;
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_extent(type, &lower, &extent);
  std::array<MPI_Datatype, 2> types = {MPI_DATATYPE_NULL, type};
  const std::array<int, 2> lengths = {static_cast<int>(count / block), static_cast<int>(count % block)};
  const std::array<MPI_Aint, 2> offsets = {0, static_cast<MPI_Aint>(count / block * block) * extent};
  check(MPI_Type_contiguous(block, type, types.data()), "MPI_Type_contiguous");
  check(MPI_Type_create_struct(2, lengths.data(), offsets.data(), types.data(), &type_),
        "MPI_Type_create_struct");
  MPI_Type_free(types.data());
  derived_ = committed(OwnedType(type_));
  count_ = 1;
}

}  // namespace twinmem::mpi::detail
