// Halo fields from array descriptors, and Fortran's communicators.
#include <algorithm>
#include <array>
#include <vector>

#include "descriptors.hpp"
#include "mpi_objects.hpp"

namespace {

namespace mpi = twinmem::mpi;
using twinmem::detail::enumerator;
using twinmem::detail::for_c;
using twinmem::detail::Scalar;
using twinmem::fortran::Verdict;

constexpr std::size_t most_dimensions = 4;

/// As `twinmem_field` in the module. A function makes it, so it is checked only when it is used.
struct DescribedField {
  void* data;
  std::size_t element_bytes;
  std::array<std::ptrdiff_t, most_dimensions> extents;
  std::array<std::ptrdiff_t, most_dimensions> stride_bytes;
  int rank;
  int type;
  twinmem_side side;
  twinmem_centring centring;
  twinmem_component_axis component_axis;
  int verdict;
};

Scalar scalar_of(int type) {
  if (type == CFI_type_float || type == CFI_type_float_Complex) return Scalar::Float32;
  if (type == CFI_type_double || type == CFI_type_double_Complex) return Scalar::Float64;
  if (type == CFI_type_int32_t) return Scalar::Int32;
  return type == CFI_type_int64_t ? Scalar::Int64 : Scalar::Opaque;
}

mpi::Field field_from(const DescribedField& field, std::size_t position) {
  const auto refuse = [&](std::string_view reason) {
    return fmt::format("twinmem: field {}: {}", position, reason);
  };
  const auto rank = static_cast<std::size_t>(field.rank);
  if (rank < 1 || rank > most_dimensions)
    throw twinmem::Error(refuse("it has 1 to 3 axes, and perhaps one more for components"));
  // An exchange that silently did nothing would leave stale ghosts, so a doubtful array is refused too.
  const auto verdict = static_cast<Verdict>(field.verdict);
  if (verdict != Verdict::Sound && verdict != Verdict::Empty)
    throw twinmem::Error(refuse(objection_to(verdict)));
  mpi::detail::ArrayShape shape = {.rank = rank};
  bool empty = false;
  for (std::size_t i = 0; i < rank; ++i) {
    const auto element = static_cast<std::ptrdiff_t>(field.element_bytes);
    if (field.extents.at(i) > 1 &&
        (field.stride_bytes.at(i) <= 0 || field.stride_bytes.at(i) % element != 0)) {
      throw twinmem::Error(refuse("its section goes backwards, or by part of an element"));
    }
    empty = empty || field.extents.at(i) <= 0;
    shape.extents.at(i) = static_cast<std::size_t>(std::max<std::ptrdiff_t>(field.extents.at(i), 0));
    shape.strides.at(i) =
        static_cast<std::size_t>(std::max<std::ptrdiff_t>(field.stride_bytes.at(i) / element, 0));
  }
  // Any other memory could be a temporary that has gone.
  void* const data = twinmem::detail::side_ptr(field.data, twinmem::detail::side_from(field.side));
  if (data == nullptr && !empty) {
    throw twinmem::InvalidPointer(
        refuse("its array has no such side; allocate it with twinmem, or adopt it"));
  }
  return mpi::Field(
      {.data = data,
       .element_bytes = field.element_bytes,
       .scalar = scalar_of(field.type),
       .centring = enumerator(field.centring, mpi::Centring::Vertex, "centring"),
       .component_axis = enumerator(field.component_axis, mpi::ComponentAxis::Last, "component axis"),
       .shape = shape});
}

/// Converting a handle is an MPI call too. Where that would abort, any handle draws twinmem's own error.
MPI_Comm communicator_from(MPI_Fint handle) {
  int started = 0;
  int finished = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&finished);
  return started != 0 && finished == 0 ? MPI_Comm_f2c(handle) : MPI_COMM_NULL;
}

void check_axes(MPI_Comm comm, const int* neighbours, int axes) {
  if (axes == 0)
    throw twinmem::Error("cells, ghost and neighbours have one entry, or pair, for each of 1 to 3 axes");
  int topology = MPI_UNDEFINED;
  int dimensions = 0;
  if (neighbours == nullptr && comm != MPI_COMM_NULL) MPI_Topo_test(comm, &topology);
  if (topology == MPI_CART) MPI_Cartdim_get(comm, &dimensions);
  if (dimensions > axes)
    throw twinmem::Error(fmt::format("the communicator has {} axes, and the grid {}", dimensions, axes));
}

}  // namespace

extern "C" {

void twinmem_fortran_describe(const CFI_cdesc_t* array, const twinmem::fortran::Facts* facts,
                              DescribedField* field) {
  field->verdict = static_cast<int>(judge(*array, *facts));
  field->data = array->base_addr;
  field->element_bytes = std::max<std::size_t>(array->elem_len, 1);
  field->rank = static_cast<unsigned char>(array->rank);
  field->type = static_cast<std::make_unsigned_t<CFI_type_t>>(array->type);
  const CFI_dim_t* const dimensions = &array->dim[0];
  for (std::size_t i = 0; i < std::min(static_cast<std::size_t>(field->rank), most_dimensions); ++i) {
    field->extents.at(i) = dimensions[i].extent;
    field->stride_bytes.at(i) = dimensions[i].sm;
  }
}

twinmem_status twinmem_fortran_exchange(twinmem_halo_plan plan, const DescribedField* fields,
                                        std::size_t count, const twinmem_exchange_options* options,
                                        twinmem_exchange* begun) {
  return for_c([&] {
    const auto field_at = [&](std::size_t position) {
      if (options->depth < 0)
        throw twinmem::Error("twinmem: an exchange's depth is 1 or more; leave it out for every layer");
      return field_from(fields[position], position);
    };
    twinmem::detail::exchange_for_c(plan, count, field_at, options, begun);
  });
}

twinmem_status twinmem_fortran_select_device(MPI_Fint comm) {
  return twinmem_select_device(communicator_from(comm), nullptr);
}

/// With no `neighbours`, the communicator is Cartesian. Fortran's `MPI_PROC_NULL` is C's. `axes` is zero if
/// the arguments disagree on it.
twinmem_status twinmem_fortran_create_plan(MPI_Fint handle, const twinmem_grid* grid, const int* neighbours,
                                           int axes, twinmem_halo_plan* plan) {
  MPI_Comm comm = communicator_from(handle);
  const twinmem_status status =
      for_c([&] { twinmem::detail::before_making_plan(comm, [&] { check_axes(comm, neighbours, axes); }); });
  if (status != TWINMEM_SUCCESS) return status;
  return neighbours == nullptr
             ? twinmem_halo_plan_create(comm, grid, nullptr, plan)
             : twinmem_halo_plan_create_with_neighbours(comm, grid, neighbours, axes, nullptr, plan);
}
}
