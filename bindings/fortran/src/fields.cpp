#include "fields.hpp"

#include <algorithm>
#include <cstring>

namespace twinmem::fortran {
namespace {

using detail::from_c;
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

mpi::detail::FieldSpec element_spec_of(const DescribedField& field, DescriptorState state) {
  if (field.element_bytes == 0) throw Error("it was not made by twinmem_field");
  return {.data = address_on(field.side, field.data, state),
          .element_bytes = field.element_bytes,
          .scalar = scalar_of(field.type),
          .complex = field.type == CFI_type_float_Complex || field.type == CFI_type_double_Complex,
          .type_name = opaque_type_name(field.type)};
}

/// A dimension of one value, and every dimension of an empty array, may have any stride in a descriptor. Such
/// a dimension gets a stride just above that of the dimension before it, because `Field::order` sorts the
/// dimensions by their strides.
mpi::detail::ArrayShape shape_of(const DescribedField& field, bool is_empty) {
  mpi::detail::ArrayShape shape = {.rank = static_cast<std::size_t>(field.rank)};
  const auto element = static_cast<std::ptrdiff_t>(field.element_bytes);
  std::size_t previous = 0;
  for (std::size_t i = 0; i < shape.rank; ++i) {
    shape.extents.at(i) = static_cast<std::size_t>(std::max<std::ptrdiff_t>(field.extents.at(i), 0));
    if (is_empty || shape.extents.at(i) == 1) {
      shape.strides.at(i) = is_empty ? i + 1 : previous + 1;
      continue;
    }
    const std::ptrdiff_t bytes = field.stride_bytes.at(i);
    if (bytes <= 0 || bytes % element != 0)
      throw Error("its section goes backwards, or by part of an element");
    previous = shape.strides.at(i) = static_cast<std::size_t>(bytes / element);
  }
  return shape;
}

/// Converts the order of the axes. The axes that a field of one or two axes lacks come last.
std::array<int, 3> order_of(const DescribedField& field) {
  std::array<int, 3> order = {1, 2, 3};
  const int size = field.order_size;
  if (size < 1 || size > 3 || !std::is_permutation(order.begin(), order.begin() + size, field.order.begin()))
    throw Error("its order must list the integers from 1 to the number of axes, each once");
  std::copy_n(field.order.begin(), size, order.begin());
  for (int& axis : order) --axis;
  return order;
}

mpi::detail::DimensionNames dimensions_of(const DescribedField& field) {
  if (field.letter_count != field.rank)
    throw Error(fmt::format("its array has {} dimension(s), but 'dimensions' names {}", field.rank,
                            field.letter_count));
  return {std::string(field.letters.data(), static_cast<std::size_t>(field.rank))};
}

mpi::detail::FieldSpec spec_of(const DescribedField& field) {
  const auto rank = static_cast<std::size_t>(field.rank);
  if (rank < 1 || rank > DescribedField::max_rank)
    throw Error(
        fmt::format("its array must have 1 to {} dimensions, not {}", DescribedField::max_rank, rank));
  const bool named = field.letter_count != DescribedField::absent;
  // The plan checks the extent of every dimension that does not hold components. If the last is checked, an
  // assumed-size array cannot be mistaken for an empty one.
  const bool last_is_checked = !named && (rank == 1 || field.component_axis == TWINMEM_COMPONENTS_FIRST);
  const bool empty = last_is_checked && field.state == DescriptorState::EmptyOrAssumedSize;
  mpi::detail::FieldSpec spec = element_spec_of(field, empty ? DescriptorState::Empty : field.state);
  spec.shape = shape_of(field, spec.data == nullptr);
  spec.centring = from_c(field.centring);
  spec.component_axis = from_c(field.component_axis);
  if (field.order_size != DescribedField::absent) spec.order = order_of(field);
  if (named) spec.dimensions = dimensions_of(field);
  if (field.boundary_axes > 3) spec.stray_axis = field.boundary_axes - 1;
  for (std::size_t axis = 0; axis < 3; ++axis)
    std::ranges::transform(field.boundaries.at(axis), spec.boundaries.at(axis).begin(),
                           detail::boundary_from);
  return spec;
}

const DescribedField& element_of(Argument list, std::size_t row, std::size_t column) {
  return *static_cast<const DescribedField*>(element_address(*list, row, column));
}

mpi::detail::FieldSpec patch_spec_of(Argument list, std::size_t column) {
  mpi::detail::FieldSpec first = {.element_bytes = 1};  // A rank with no patches has no element type.
  mpi::detail::PatchArrays arrays;
  for (std::size_t patch = 0; patch < extent_of(list, 0); ++patch) {
    const mpi::detail::FieldSpec spec = spec_of(element_of(list, patch, column));
    const auto form = [](const auto& of) {
      return std::tie(of.element_bytes, of.scalar, of.centring, of.component_axis, of.order, of.dimensions,
                      of.boundaries);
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

void store_order(Argument order, DescribedField& field) noexcept try {
  const std::vector<int> axes = read_array<int>(order, "order");
  field.order_size = static_cast<int>(axes.size());
  std::copy_n(axes.begin(), std::min(axes.size(), field.order.size()), field.order.begin());
} catch (const std::exception&) {
  field.order_size = 0;
}

void store_letters(std::string_view dimensions, DescribedField& field) {
  std::size_t count = 0;
  for (const char letter : dimensions) {
    if (letter == ' ' || letter == ',') continue;
    if (count < field.letters.size()) field.letters.at(count) = letter;
    ++count;
  }
  field.letter_count = static_cast<int>(count);
}

/// Reads an MPI handle, which is an integer, or in mpi_f08 a structure of one integer.
MPI_Fint read_mpi_handle(Argument handle, std::string_view name) {
  if (handle->type != CFI_type_struct || handle->elem_len != sizeof(MPI_Fint))
    return *read_scalar<int>(handle, name);
  return *static_cast<const MPI_Fint*>(handle->base_addr);
}

/// `MPI_Comm_f2c` and `MPI_Type_f2c` may abort unless MPI is running. Their callers return a null handle
/// instead, and twinmem then reports that MPI is not running.
bool mpi_is_running() {
  int started = 0;
  int finished = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&finished);
  return started != 0 && finished == 0;
}

}  // namespace

void rethrow_about(std::string_view subject, const Error& error) {
  std::string_view cause = error.what();
  if (cause.starts_with("twinmem: ")) cause.remove_prefix(cause.find(' ') + 1);
  const std::string message = fmt::format("twinmem: {}: {}", subject, cause);
  if (dynamic_cast<const InvalidPointer*>(&error) != nullptr) throw InvalidPointer(message);
  throw Error(message);
}

std::size_t field_count(Argument given) {
  if (given->rank > 2) throw Error("twinmem: a list of fields has one dimension, or two for patches");
  const std::size_t count = extent_of(given, given->rank == 2 ? 1 : 0);
  mpi::detail::require_field_count(count);
  return count;
}

void convert_fields(Argument given, std::vector<mpi::Field>& fields, std::string_view name) {
  const bool patched = given->rank == 2;
  const std::size_t count = field_count(given);
  for (std::size_t i = 0; i < count; ++i) {
    try {
      fields.emplace_back(patched ? patch_spec_of(given, i) : spec_of(element_of(given, i, 0)));
    } catch (const Error& error) {
      rethrow_about(fmt::format("{} {}", name, i), error);
    }
  }
}

mpi::detail::FieldSpec contiguous_spec_of(const DescribedField& field) {
  mpi::detail::FieldSpec spec = element_spec_of(field, field.state);
  if (field.contiguous_bytes < 0) throw Error("twinmem: the section is not contiguous");
  spec.components = static_cast<std::size_t>(field.contiguous_bytes) / field.element_bytes;
  return spec;
}

MPI_Comm read_communicator(Argument comm) {
  return mpi_is_running() ? MPI_Comm_f2c(read_mpi_handle(comm, "comm")) : MPI_COMM_NULL;
}

MPI_Datatype read_datatype(Argument datatype) {
  return mpi_is_running() ? MPI_Type_f2c(read_mpi_handle(datatype, "datatype")) : MPI_DATATYPE_NULL;
}

mpi::PlanOptions read_plan_options(Argument transport, Argument timeout) {
  mpi::PlanOptions options = {read_enumerator<twinmem_transport>(transport, "transport")};
  if (const double seconds = read_scalar<double>(timeout, "timeout").value_or(0); seconds != 0)
    options.timeout.emplace(seconds);
  return options;
}

}  // namespace twinmem::fortran

extern "C" void twinmem_fortran_describe_field(const twinmem::fortran::DescribedArray* array,
                                               twinmem::fortran::Argument order,
                                               twinmem::fortran::Argument dimensions,
                                               twinmem::fortran::DescribedField* field) {
  using namespace twinmem::fortran;  // NOLINT(google-build-using-namespace)
  if (order != nullptr) store_order(order, *field);
  if (dimensions != nullptr) store_letters(read_text(dimensions), *field);
  field->state = array->state;
  field->data = array->data;
  field->element_bytes = std::max<std::size_t>(array->element_bytes, 1);
  field->rank = array->rank;
  field->type = array->type;
  std::copy_n(array->extents.begin(), field->extents.size(), field->extents.begin());
  std::copy_n(array->stride_bytes.begin(), field->stride_bytes.size(), field->stride_bytes.begin());
  field->contiguous_bytes = array->contiguous_bytes();
}
