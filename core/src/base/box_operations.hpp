// These functions reshape boxes, and copy them on the host.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/box.hpp"
#include "base/range.hpp"

namespace twinmem::detail {

/// Returns the same copy, with the rows and planes joined that are adjacent in both source and destination.
TWINMEM_EXPORT BoxCopy simplified(BoxCopy box);

/// Returns the same elements on as few axes as possible. `axes` go from fastest to slowest, and none is
/// empty. The first axis of the result counts adjacent bytes. Throws `OutOfMemory` if a size overflows.
TWINMEM_EXPORT std::vector<StridedAxis> joined_axes(std::size_t element_bytes,
                                                    std::span<const StridedAxis> axes);

/// Cuts a box into boxes of at most `most_bytes`, in the order of their addresses. A listed row keeps its
/// planes together, even if they are more than that.
TWINMEM_EXPORT std::vector<BoxCopy> split_box(const BoxCopy& box, std::size_t most_bytes);

/// Returns the ranges that the copy writes, in order, as offsets from its base address.
std::vector<Range> rows_of(const BoxCopy& copy);

void copy_on_host(const BoxCopy& box, std::span<void* const> bases);
void fill_on_host(void* to, std::size_t bytes, std::span<const std::byte> pattern);

}  // namespace twinmem::detail
