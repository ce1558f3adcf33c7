#include "mpi_arguments.hpp"

#include <algorithm>

#include "base/combine.hpp"

namespace twinmem::detail {

mpi::detail::FieldSpec scalar_spec_from(const twinmem_scalar& given) {
  const bool complex_float = number_of(given) == TWINMEM_COMPLEX_FLOAT;
  const bool complex = complex_float || number_of(given) == TWINMEM_COMPLEX_DOUBLE;
  const Scalar part = complex_float ? Scalar::Float32 : Scalar::Float64;
  const Scalar scalar = complex ? part : from_c(given);
  return {.element_bytes = scalar_bytes(scalar) * (complex ? 2 : 1), .scalar = scalar, .complex = complex};
}

mpi::Field field_from(const twinmem_field& field, std::string_view name, std::size_t position,
                      bool lacks_patches) {
  const mpi::detail::FieldSpec number = scalar_spec_from(field.scalar);
  mpi::detail::FieldSpec spec = {field.data,
                                 field.element_bytes,
                                 number.scalar,
                                 from_c(field.centring),
                                 std::max<std::size_t>(field.components, 1),
                                 from_c(field.component_axis)};
  spec.complex = number.complex;
  if (spec.element_bytes == 0 ||
      (spec.scalar != Scalar::Opaque && spec.element_bytes % number.element_bytes != 0)) {
    throw_error(
        "{} {}: element_bytes is {}, but must be the size of one element, which is one or more scalars", name,
        position, spec.element_bytes);
  }
  if (field.pitch != 0) spec.pitch_bytes = field.pitch;
  if (std::ranges::count(field.strides, 0U) != 4) spec.strides = std::to_array(field.strides);
  if (std::ranges::count(field.order, 0) != 3) spec.order = std::to_array(field.order);
  std::span<const std::size_t> counts = field.component_counts;
  while (!counts.empty() && counts.back() == 0) counts = counts.first(counts.size() - 1);
  if (field.dimensions != nullptr) {
    spec.dimensions = {field.dimensions, {counts.begin(), counts.end()}};
  } else if (!counts.empty()) {
    throw_error("{} {} has component_counts, but no dimensions", name, position);
  }
  for (std::size_t axis = 0; axis < 3; ++axis)
    std::ranges::transform(field.boundaries[axis], spec.boundaries[axis].begin(), boundary_from);
  if (field.patch_count == 0 && field.patches == nullptr && (field.data != nullptr || !lacks_patches))
    return mpi::Field(std::move(spec));
  if (field.data != nullptr) throw_error("{} {} has both data and patches", name, position);
  const std::span arrays = not_null(field.patches, field.patch_count, "patches");
  spec.patches =
      std::make_shared<mpi::detail::PatchArrays>(mpi::detail::PatchArrays{{arrays.begin(), arrays.end()}});
  return mpi::Field(std::move(spec));
}

mpi::Domain domain_from(const twinmem_domain* given) {
  const auto& [axes, cells, ghost, periodic, faces_only] = not_null(given, "domain");
  return {axes,
          std::to_array(cells),
          std::to_array(ghost),
          {periodic[0] != 0, periodic[1] != 0, periodic[2] != 0},
          faces_only == 0};
}

std::vector<mpi::Patch> patches_from(const twinmem_patch* given, std::size_t count, std::string_view name) {
  std::vector<mpi::Patch> patches;
  for (const auto& [first, cells] : not_null(given, count, name))
    patches.push_back({std::to_array(first), std::to_array(cells)});
  return patches;
}

}  // namespace twinmem::detail
