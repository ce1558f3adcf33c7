// Blocks share a slab only with blocks of a similar size, which gives them their slab class. A slab goes back
// to the driver whole or not at all, so the classes limit the memory that one long-lived block can keep
// reserved.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>

#include "base/sizes.hpp"
#include "registry/page_map.hpp"

namespace twinmem::detail {

/// These are the largest slabs of the classes whose blocks have up to 256 KiB, 1 MiB, 4 MiB and 16 MiB.
inline constexpr std::array class_slab_bytes = {2 * mib, 8 * mib, 32 * mib, 32 * mib};

/// This is the class of larger blocks, each of which takes a slab for itself.
inline constexpr std::size_t whole_slabs = class_slab_bytes.size();

constexpr std::size_t slab_class_of(std::size_t pages) {
  constexpr std::size_t first_class_pages = 256 * kib / page_bytes;
  const auto doublings = static_cast<std::size_t>(std::bit_width((pages - 1) | (first_class_pages - 1)) -
                                                  std::bit_width(first_class_pages - 1));
  return std::min(whole_slabs, (doublings + 1) / 2);
}

/// Returns the pages of the largest idle slab that an extent may be cut from. A slab that was padded to reach
/// a boundary can be a page longer than was asked.
constexpr std::size_t most_slab_pages(std::size_t pages) {
  const std::size_t slab_class = slab_class_of(pages);
  return 1 + (slab_class == whole_slabs ? pages + (pages / 4) : class_slab_bytes[slab_class] / page_bytes);
}

}  // namespace twinmem::detail
