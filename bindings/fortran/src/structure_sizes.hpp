// Records the element size of each block that the program has passed whole, as an array of a derived type.
// That size distinguishes a pointer to a component of those structures from a section of the array. The
// functions are thread-safe.
#pragma once

#include <cstddef>
#include <optional>

#include <twinmem/twinmem.h>

namespace twinmem::fortran {

/// Records that `block` is an array of structures of `bytes` bytes. Does nothing if memory has run out.
void record_structure_size(const twinmem_block& block, std::size_t bytes) noexcept;
/// Returns the size that was recorded for `block`, if any.
std::optional<std::size_t> structure_size_of(const twinmem_block& block) noexcept;
/// Erases the size of the block that starts at `first`. Call it when that block is released or adopted.
void erase_structure_size(const void* first) noexcept;

}  // namespace twinmem::fortran
