#include "fields.hpp"

#include <algorithm>
#include <cstring>

namespace twinmem::fortran {
namespace {

using detail::enumerator;
using detail::Scalar;

Scalar scalar_of(int type) {
  if (type == CFI_type_float || type == CFI_type_float_Complex) return Scalar::Float32;
  if (type == CFI_type_double || type == CFI_type_double_Complex) return Scalar::Float64;
  if (type == CFI_type_int32_t) return Scalar::Int32;
  return type == CFI_type_int64_t ? Scalar::Int64 : Scalar::Opaque;
}

/// Names an intrinsic type that has no arithmetic here, for errors and for the ranks to compare.
const char* opaque_type_name(int type) {
  if (type == CFI_type_int8_t || type == CFI_type_int16_t) return "a short integer";
#ifdef CFI_type_mask
  if (scalar_of(type) != Scalar::Opaque) return nullptr;
  switch (type & CFI_type_mask) {
    case CFI_type_Integer:
      return "a 128-bit integer";
    case CFI_type_Logical:
      return "logical";
    case CFI_type_Character:
      return "character";
    case CFI_type_Real:
      return "real of extended or quad precision";
    case CFI_type_Complex:
      return "complex of extended or quad precision";
    default:
      break;
  }
#endif
  return nullptr;
}

mpi::detail::FieldSpec elements_of(const DescribedField& field, DescriptorState state) {
  if (field.element_bytes == 0) throw Error("it was not made by twinmem_field");
  return {.data = address_on(field.side, field.data, state),
          .element_bytes = field.element_bytes,
          .scalar = scalar_of(field.type),
          .complex = field.type == CFI_type_float_Complex || field.type == CFI_type_double_Complex,
          .type_name = opaque_type_name(field.type)};
}

mpi::detail::FieldSpec spec_of(const DescribedField& field) {
  const auto rank = static_cast<std::size_t>(field.rank);
  if (rank < 1 || rank > DescribedField::most_dimensions)
    throw Error("it has 1 to 3 axes, and perhaps one more for components");
  // The plan checks the extent of every axis but that of the components, so an assumed size cannot pass for
  // empty.
  const bool last_is_checked = rank == 1 || field.component_axis == TWINMEM_COMPONENTS_FIRST;
  const bool empty = last_is_checked && field.state == DescriptorState::EmptyOrAssumedSize;
  mpi::detail::FieldSpec spec = elements_of(field, empty ? DescriptorState::Empty : field.state);
  mpi::detail::ArrayShape& shape = spec.shape.emplace(mpi::detail::ArrayShape{.rank = rank});
  const auto element = static_cast<std::ptrdiff_t>(field.element_bytes);
  for (std::size_t i = 0; i < rank; ++i) {
    if (spec.data != nullptr && field.extents.at(i) > 1 &&
        (field.stride_bytes.at(i) <= 0 || field.stride_bytes.at(i) % element != 0))
      throw Error("its section goes backwards, or by part of an element");
    shape.extents.at(i) = static_cast<std::size_t>(std::max<std::ptrdiff_t>(field.extents.at(i), 0));
    shape.strides.at(i) =
        static_cast<std::size_t>(std::max<std::ptrdiff_t>(field.stride_bytes.at(i) / element, 0));
  }
  spec.centring = enumerator(field.centring, mpi::Centring::Vertex, "centring");
  spec.component_axis = enumerator(field.component_axis, mpi::ComponentAxis::Last, "component axis");
  if (field.walled_axes > 3) spec.stray_axis = field.walled_axes - 1;
  for (std::size_t axis = 0; axis < 3; ++axis)
    std::ranges::transform(field.boundaries.at(axis), spec.boundaries.at(axis).begin(),
                           detail::boundary_from);
  return spec;
}

const DescribedField& element_of(Argument list, std::size_t row, std::size_t column) {
  const auto offset = [&](std::size_t dimension, std::size_t index) {
    return index == 0 ? 0 : static_cast<std::ptrdiff_t>(index) * (&list->dim[0])[dimension].sm;
  };
  return *reinterpret_cast<const DescribedField*>(static_cast<const std::byte*>(list->base_addr) +
                                                  offset(0, row) + offset(1, column));
}

mpi::detail::FieldSpec patches_of(Argument list, std::size_t column) {
  mpi::detail::FieldSpec first = {.element_bytes = 1};  // a rank with no patches has no type to give
  mpi::detail::PatchArrays arrays;
  for (std::size_t patch = 0; patch < extent_of(list, 0); ++patch) {
    const mpi::detail::FieldSpec spec = spec_of(element_of(list, patch, column));
    const auto form = [](const auto& of) {
      return std::tie(of.element_bytes, of.scalar, of.centring, of.component_axis, of.boundaries);
    };
    if (patch == 0) first = spec;
    if (form(spec) != form(first))
      throw Error("its patches differ in their type, their layout or their boundaries");
    arrays.data.push_back(spec.data);
    arrays.shapes.push_back(*spec.shape);
  }
  first.data = nullptr;
  first.shape.reset();
  first.patches = std::make_shared<mpi::detail::PatchArrays>(std::move(arrays));
  return first;
}

/// mpi_f08's handles are structures of one integer.
MPI_Fint handle_in(Argument handle, std::string_view name) {
  if (handle->type != CFI_type_struct || handle->elem_len != sizeof(MPI_Fint))
    return *scalar_in<int>(handle, name);
  return *static_cast<const MPI_Fint*>(handle->base_addr);
}

/// Converting a handle is an MPI call too. Where that would abort, any handle draws twinmem's own error.
bool mpi_is_running() {
  int started = 0;
  int finished = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&finished);
  return started != 0 && finished == 0;
}

}  // namespace

void convert_fields(Argument given, std::vector<mpi::Field>& fields) {
  if (given->rank > 2) throw Error("twinmem: a list of fields has one dimension, or two for patches");
  const bool patched = given->rank == 2;
  const std::size_t count = extent_of(given, patched ? 1 : 0);
  mpi::detail::require_field_count(count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto located = [&](std::string_view cause) {
      if (cause.starts_with("twinmem: ")) cause.remove_prefix(cause.find(' ') + 1);
      return fmt::format("twinmem: field {}: {}", i, cause);
    };
    try {
      fields.emplace_back(patched ? patches_of(given, i) : spec_of(element_of(given, i, 0)));
    } catch (const InvalidPointer& error) {
      throw InvalidPointer(located(error.what()));
    } catch (const Error& error) {
      throw Error(located(error.what()));
    }
  }
}

mpi::detail::FieldSpec as_one_entry(const DescribedField& field) {
  mpi::detail::FieldSpec spec = elements_of(field, field.state);
  if (field.contiguous_bytes < 0) throw Error("twinmem: the section is not contiguous");
  spec.components = static_cast<std::size_t>(field.contiguous_bytes) / field.element_bytes;
  return spec;
}

MPI_Comm communicator_in(Argument comm) {
  return mpi_is_running() ? MPI_Comm_f2c(handle_in(comm, "comm")) : MPI_COMM_NULL;
}

MPI_Datatype datatype_in(Argument datatype) {
  return mpi_is_running() ? MPI_Type_f2c(handle_in(datatype, "datatype")) : MPI_DATATYPE_NULL;
}

mpi::PlanOptions plan_options_in(Argument transport, Argument timeout) {
  const int number = enumerator(scalar_in<int>(transport, "transport").value_or(0),
                                int{TWINMEM_TRANSPORT_NCCL}, "transport");
  const twinmem_plan_options options = {static_cast<twinmem_transport>(number),
                                        scalar_in<double>(timeout, "timeout").value_or(0)};
  return detail::plan_options_from(&options);
}

}  // namespace twinmem::fortran

extern "C" void twinmem_fortran_describe(const twinmem::fortran::DescribedArray* array,
                                         twinmem::fortran::DescribedField* field) {
  field->state = array->state;
  field->data = array->data;
  field->element_bytes = std::max<std::size_t>(array->element_bytes, 1);
  field->rank = array->rank;
  field->type = array->type;
  std::copy_n(array->extents.begin(), field->extents.size(), field->extents.begin());
  std::copy_n(array->stride_bytes.begin(), field->stride_bytes.size(), field->stride_bytes.begin());
  field->contiguous_bytes = array->contiguous_bytes();
}
