// Converts the fields, domains and patches of the C interface to C++. Every function here throws `Error` for
// a bad argument.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "mpi_handles.hpp"

namespace twinmem::detail {

/// Returns a field whose element is one number of the given type. Its size is zero for `TWINMEM_BYTES`.
mpi::detail::FieldSpec scalar_spec_from(const twinmem_scalar& given);

/// Converts a field, which errors call `name` and `position`. A field with neither `data` nor `patches` is an
/// empty list of patches if the rank `lacks_patches`, and otherwise an empty array.
mpi::Field field_from(const twinmem_field& field, std::string_view name, std::size_t position,
                      bool lacks_patches);

mpi::Domain domain_from(const twinmem_domain* given);
std::vector<mpi::Patch> patches_from(const twinmem_patch* given, std::size_t count, std::string_view name);

}  // namespace twinmem::detail
