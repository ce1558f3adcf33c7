// Builds the copies that pack and unpack a halo exchange on a structured grid.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "pattern/pattern.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// Returns the least extents of a field's arrays on this rank and its peers. The result is exact only in
/// whether each extent is greater than 1.
PerAxis shortest_extents(const Subgrid& grid, const FieldLayout& field);

/// Implements `Pattern::packing_list` for a structured grid.
PackingList grid_packing_list(const Subgrid& grid, std::span<const int> peers, const Call& call,
                              std::span<const FieldLayout> fields, std::optional<std::size_t> in_place);

}  // namespace twinmem::mpi::detail
