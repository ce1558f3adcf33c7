#include "datatype/constructor.hpp"

namespace twinmem::mpi::detail {
namespace {

#if MPI_VERSION >= 4
using ArgumentCount = MPI_Count;
#else
using ArgumentCount = int;
#endif

struct TypeEnvelope {
  ArgumentCount integers = 0, addresses = 0, large_counts = 0, types = 0;
  int combiner = MPI_COMBINER_NAMED;
};

// Under MPI 4, the calls that count in `int` fail for a datatype that was made with large counts.
TypeEnvelope envelope_of(MPI_Datatype type) {
  TypeEnvelope of;
#if MPI_VERSION >= 4
  check(MPI_Type_get_envelope_c(type, &of.integers, &of.addresses, &of.large_counts, &of.types, &of.combiner),
        "MPI_Type_get_envelope_c");
#else
  check(MPI_Type_get_envelope(type, &of.integers, &of.addresses, &of.types, &of.combiner),
        "MPI_Type_get_envelope");
#endif
  return of;
}

}  // namespace

bool is_predefined(MPI_Datatype type) {
  const int combiner = envelope_of(type).combiner;
  return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
         combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

OwnedType::~OwnedType() {
  if (type_ == MPI_DATATYPE_NULL) return;
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized != 0 || in_forked_child()) return;
  or_warn("freeing a datatype", [&] {
    if (!is_predefined(type_)) MPI_Type_free(&type_);
  });
}

OwnedType placed_at(MPI_Datatype element, MPI_Aint displacement, MPI_Aint extent) {
  MPI_Datatype made = MPI_DATATYPE_NULL;
  const int one = 1;
  check(MPI_Type_create_struct(1, &one, &displacement, &element, &made), "MPI_Type_create_struct");
  const OwnedType shifted(made);
  check(MPI_Type_create_resized(shifted.get(), displacement, extent, &made), "MPI_Type_create_resized");
  return OwnedType(made);
}

Constructor constructor_of(MPI_Datatype derived) {
  const TypeEnvelope of = envelope_of(derived);
  std::vector<int> integers(static_cast<std::size_t>(of.integers));
  std::vector<MPI_Aint> addresses(static_cast<std::size_t>(of.addresses));
  std::vector<MPI_Count> large_counts(static_cast<std::size_t>(of.large_counts));
  std::vector<MPI_Datatype> types(static_cast<std::size_t>(of.types));
  Constructor constructor = {of.combiner, {}, {}};
  constructor.types.reserve(types.size());
#if MPI_VERSION >= 4
  check(MPI_Type_get_contents_c(derived, of.integers, of.addresses, of.large_counts, of.types,
                                integers.data(), addresses.data(), large_counts.data(), types.data()),
        "MPI_Type_get_contents_c");
#else
  check(MPI_Type_get_contents(derived, of.integers, of.addresses, of.types, integers.data(), addresses.data(),
                              types.data()),
        "MPI_Type_get_contents");
#endif
  for (MPI_Datatype type : types) constructor.types.emplace_back(type);

  std::vector<MPI_Count>& numbers = constructor.numbers;
  numbers.assign(integers.begin(), integers.end());
  numbers.insert(numbers.end(), addresses.begin(), addresses.end());
  // A subarray's large counts follow `ndims`, and a distributed array's follow `size`, `rank` and `ndims`.
  // The other constructors with large counts have no integers.
  const int before = of.combiner == MPI_COMBINER_SUBARRAY ? 1 : of.combiner == MPI_COMBINER_DARRAY ? 3 : 0;
  numbers.insert(numbers.begin() + before, large_counts.begin(), large_counts.end());
  return constructor;
}

}  // namespace twinmem::mpi::detail
