// A surface field lacks one or two axes of its grid, as `ps(i, j)` does. Each patch has its own copy of the
// field, and takes its ghosts from the patches that start in the same layer.
#pragma once

#include <array>

#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// Returns true if two of the grid's linked patches lie side by side on `axis`, but start in different
/// layers.
bool has_uneven_layers(const Subgrid& grid, std::size_t axis);

/// Returns the grid as a field without the `missing` axes sees it: with one cell and no ghosts on each.
Subgrid surface_of(const Subgrid& grid, const std::array<bool, 3>& missing);

}  // namespace twinmem::mpi::detail
