// Turns lists of entries, as an `IndexPlan` and a `Migration` have, into the copies (`BoxCopy`) that kernels
// run. Each list must be on the same side (host or device) as its field.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pattern/pattern.hpp"

namespace twinmem::mpi::detail {

/// Checks `field` and returns its layout as an array of `count` entries.
FieldLayout layout_of_entries(const FieldSpec& field, FieldName name, std::size_t count);

// A field takes one copy, unless it has several dimensions of components that cannot be joined. The number of
// copies does not depend on the list.

/// Appends to `message` the copies that pack the entries in `list`.
void add_gather(MessageContents& message, const FieldLayout& field, std::uint32_t position,
                std::span<const std::uint32_t> list);
/// Appends to `message` the copies that unpack into the entries in `list`.
void add_scatter(MessageContents& message, const FieldLayout& field, std::uint32_t position,
                 std::span<const std::uint32_t> list, Combine combine);
/// Appends the copies that move the field's entries from `first` on into the entries in `list`.
void add_moves(std::vector<BoxCopy>& copies, const FieldLayout& field, std::uint32_t position,
               std::size_t first, std::span<const std::uint32_t> list);

}  // namespace twinmem::mpi::detail
