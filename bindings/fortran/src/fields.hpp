// Converts the Fortran module's fields, plan options and MPI handles to C++. Every function here throws
// `Error` for a bad argument.
#pragma once

#include <array>
#include <vector>

#include "arguments.hpp"
#include "descriptors.hpp"
#include "mpi_handles.hpp"

namespace twinmem::fortran {

/// Describes a field, with the layout of `twinmem_field` in twinmem_fields.f90. The Fortran function that
/// makes a field has no `stat` argument, so the call that uses the field checks it.
struct DescribedField {
  static constexpr std::size_t max_rank = mpi::detail::ArrayShape::max_rank;
  static constexpr int absent = -1;

  void* data;
  std::size_t element_bytes;
  std::array<std::ptrdiff_t, max_rank> extents;
  std::array<std::ptrdiff_t, max_rank> stride_bytes;
  std::ptrdiff_t contiguous_bytes;  ///< The size is negative if the array has gaps.
  int rank;
  int type;
  int side;
  twinmem_centring centring;
  twinmem_component_axis component_axis;
  DescriptorState state;
  int boundary_axes;
  std::array<std::array<twinmem_boundary, 2>, 3> boundaries;
  int order_size;  ///< Counts the entries given for `order`, or is `absent`. It is 0 if they were no
                   ///< integers.
  std::array<int, 3> order;  ///< The axes count from 1.
  int letter_count;          ///< Counts the letters given for `dimensions`, or is `absent`.
  std::array<char, max_rank> letters;
};

/// Holds a plan's handle and geometry, with the layout of `twinmem_halo_plan` in twinmem_plans.f90.
struct DescribedPlan {
  twinmem_halo_plan handle;
  int axes;
  std::array<int, 3> ghost;
};

/// Throws an `InvalidPointer` or an `Error` like `error`, whose message starts by naming the argument
/// `subject`.
[[noreturn]] void rethrow_about(std::string_view subject, const Error& error);

/// Returns the number of fields in an array of `DescribedField`s. If `given` has two dimensions, each column
/// holds the patches of one field.
std::size_t field_count(Argument given);

/// Appends the fields in `given` to `fields`. Errors call each of them `name` and its position.
void convert_fields(Argument given, std::vector<mpi::Field>& fields, std::string_view name = "field");

/// Returns a field of one entry, whose components are all the elements of a scalar or a contiguous array.
mpi::detail::FieldSpec contiguous_spec_of(const DescribedField& field);

MPI_Comm read_communicator(Argument comm);
MPI_Datatype read_datatype(Argument datatype);
mpi::PlanOptions read_plan_options(Argument transport, Argument timeout);

}  // namespace twinmem::fortran
