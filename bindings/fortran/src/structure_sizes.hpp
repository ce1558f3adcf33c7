// The size of the structures in each block that the program has passed whole, as an array of a derived type.
// It tells a pointer to a component of those structures from a section of them. Thread-safe.
#pragma once

#include <cstddef>
#include <optional>

#include <twinmem/twinmem.h>

namespace twinmem::fortran {

/// The block is an array of structures of that many bytes. Without memory to note it, nothing is noted.
void note_structure_size(const twinmem_block& block, std::size_t bytes) noexcept;
/// None unless the size has been noted for this block.
std::optional<std::size_t> structure_size_of(const twinmem_block& block) noexcept;
/// The block that starts at this address is being released or adopted.
void forget_structure_size(const void* first) noexcept;

}  // namespace twinmem::fortran
