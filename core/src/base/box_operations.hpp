// Reshaping boxes, and copying them on the host.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/box.hpp"
#include "base/range.hpp"

namespace twinmem::detail {

/// The same copy, with rows and planes that are adjacent on both ends joined.
TWINMEM_EXPORT BoxCopy simplified(BoxCopy box);

/// The same elements on as few axes as can be. `axes` go from fastest to slowest, and none is empty. The
/// first of the result counts adjacent bytes. Throws `OutOfMemory` if a size overflows.
TWINMEM_EXPORT std::vector<StridedAxis> joined_axes(std::size_t element_bytes,
                                                    std::span<const StridedAxis> axes);

/// Cuts a box into boxes of at most `most_bytes`, in the order of their addresses. A listed row keeps its
/// planes together, even if they are more than that.
TWINMEM_EXPORT std::vector<BoxCopy> split_box(const BoxCopy& box, std::size_t most_bytes);

/// The bytes that it writes, from its base, in order.
std::vector<Range> rows_of(const BoxCopy& copy);

void copy_on_host(const BoxCopy& box, std::span<void* const> bases);
void fill_on_host(void* to, std::size_t bytes, std::span<const std::byte> pattern);

}  // namespace twinmem::detail
