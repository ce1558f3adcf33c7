// The module's fields, plans and MPI handles, as the library takes them. All of these throw `Error` for bad
// ones.
#pragma once

#include <array>
#include <vector>

#include "arguments.hpp"
#include "descriptors.hpp"
#include "mpi_objects.hpp"

namespace twinmem::fortran {

/// As `twinmem_field` in the module. A function makes it, so it is checked only when it is used.
struct DescribedField {
  static constexpr std::size_t most_dimensions = 4;

  void* data;
  std::size_t element_bytes;
  std::array<std::ptrdiff_t, most_dimensions> extents;
  std::array<std::ptrdiff_t, most_dimensions> stride_bytes;
  std::ptrdiff_t contiguous_bytes;  ///< negative if it has gaps
  int rank;
  int type;
  int side;
  twinmem_centring centring;
  twinmem_component_axis component_axis;
  DescriptorState state;
  int walled_axes;
  std::array<std::array<twinmem_boundary, 2>, 3> boundaries;
};

/// As `twinmem_halo_plan` in the module.
struct DescribedPlan {
  twinmem_halo_plan handle;
  int axes;
  std::array<int, 3> ghost;
};

/// `given` holds `DescribedField`s. If it has two dimensions, each column is one field's patches.
void convert_fields(Argument given, std::vector<mpi::Field>& fields);

/// All of a scalar or a contiguous array, as the components of one entry.
mpi::detail::FieldSpec as_one_entry(const DescribedField& field);

MPI_Comm communicator_in(Argument comm);
MPI_Datatype datatype_in(Argument datatype);
mpi::PlanOptions plan_options_in(Argument transport, Argument timeout);

}  // namespace twinmem::fortran
