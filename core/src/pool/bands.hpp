// Blocks share a slab only with blocks of like size. A slab goes back to the driver whole or not at all, so
// this bounds what one block that stays can keep from the others.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>

#include "base/sizes.hpp"
#include "registry/page_map.hpp"

namespace twinmem::detail {

/// The largest slab of each band. Their blocks are of up to 256 KiB, 1 MiB, 4 MiB and 16 MiB.
inline constexpr std::array band_slab_bytes = {2 * mib, 8 * mib, 32 * mib, 32 * mib};

/// The band of larger blocks, each of which takes a slab for itself.
inline constexpr std::size_t whole_slabs = band_slab_bytes.size();

constexpr std::size_t band_of(std::size_t pages) {
  constexpr std::size_t first_band_pages = 256 * kib / page_bytes;
  const auto doublings = static_cast<std::size_t>(std::bit_width((pages - 1) | (first_band_pages - 1)) -
                                                  std::bit_width(first_band_pages - 1));
  return std::min(whole_slabs, (doublings + 1) / 2);
}

/// The largest idle slab that an extent may be cut from. One that was padded to reach a boundary can be a
/// page longer than was asked.
constexpr std::size_t most_slab_pages(std::size_t pages) {
  const std::size_t band = band_of(pages);
  return 1 + (band == whole_slabs ? pages + (pages / 4) : band_slab_bytes[band] / page_bytes);
}

}  // namespace twinmem::detail
