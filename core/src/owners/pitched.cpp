#include <fmt/core.h>

#include <bit>

#include <twinmem/pitched.hpp>

#include "base/sizes.hpp"

namespace twinmem::detail {

std::size_t pitch_of(const Axes<1>& extents, std::size_t element_bytes, std::size_t alignment) {
  if (!std::has_single_bit(alignment)) {
    throw Error(fmt::format("twinmem: a pitched array's alignment {} is not a power of two", alignment));
  }
  const std::size_t row = checked_product(extents[0], element_bytes);
  if (row > max_bytes || alignment > max_bytes) throw_size_overflow(extents[0], element_bytes);
  const std::size_t pitch = round_up(row, alignment);
  checked_product(extents[2], checked_product(extents[1], pitch));
  return pitch;
}

void sync_pitched(Side to, const Pitched<const std::byte>& array, std::size_t element_bytes,
                  const Axes<0>& first, const Axes<1>& count, Stream stream, CallSite site) {
  if (first[0] > array.width || count[0] > array.width - first[0]) {
    throw InvalidPointer(
        fmt::format("twinmem: sync of a pitched array: {} elements from {} leave its width, {}", count[0],
                    first[0], array.width));
  }
  Box box = {{array.pitch, array.height, array.depth}, first, count};
  box.first[0] *= element_bytes;
  box.count[0] *= element_bytes;
  // Whole rows are copied faster as one range with their padding, unless they are mostly padding.
  if (count[0] == array.width && 2 * box.count[0] > array.pitch) box.count[0] = array.pitch;
  MemoryManager& manager = MemoryManager::instance();
  to == Side::Device ? manager.to_device(array.data, 1, box, stream, site)
                     : manager.to_host(array.data, 1, box, stream, site);
}

}  // namespace twinmem::detail
