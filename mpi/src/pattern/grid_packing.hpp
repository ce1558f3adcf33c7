#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "pattern/pattern.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// The extents that a field's arrays may have on any rank, as far as being longer than one value goes.
PerAxis longest_extents(const Subgrid& grid, const FieldLayout& field);

/// As `Pattern::packing_list`.
PackingList grid_packing_list(const Subgrid& grid, std::span<const int> peers, const Call& call,
                              std::span<const FieldLayout> fields, std::optional<std::size_t> in_place);

}  // namespace twinmem::mpi::detail
