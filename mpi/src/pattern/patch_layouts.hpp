// Checks a field that has an array for each of a rank's patches.
#pragma once

#include <array>
#include <cstddef>
#include <functional>

#include "pattern/field_layout.hpp"

namespace twinmem::mpi::detail {

/// Describes the arrays that a rank's patches need.
struct PatchExtents {
  std::size_t axes;
  std::size_t patches;
  /// Returns the extents of a patch's cell-centred array, ghosts included.
  std::function<std::array<std::size_t, 3>(std::size_t patch)> points;
};

/// Checks `field` and returns its layout. A field that is not from `patch_field` serves a single patch.
FieldLayout layout_of_patches(const FieldSpec& field, FieldName name, const PatchExtents& extents);

}  // namespace twinmem::mpi::detail
