#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "pattern/pattern.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// The least extents of a field's arrays on this rank and its peers, as far as being longer than one value
/// goes.
PerAxis shortest_extents(const Subgrid& grid, const FieldLayout& field);

/// As `Pattern::packing_list`.
PackingList grid_packing_list(const Subgrid& grid, std::span<const int> peers, const Call& call,
                              std::span<const FieldLayout> fields, std::optional<std::size_t> in_place);

}  // namespace twinmem::mpi::detail
