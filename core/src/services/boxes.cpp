#include "services/boxes.hpp"

#include "base/box_operations.hpp"

namespace twinmem::detail::services {

BoxCopy simplified(const BoxCopy& box) { return detail::simplified(box); }

std::vector<StridedAxis> joined_axes(std::size_t element_bytes, std::span<const StridedAxis> axes) {
  return detail::joined_axes(element_bytes, axes);
}

void find_coalesced_rows(std::span<BoxCopy> boxes) { detail::find_coalesced_rows(boxes); }

std::vector<BoxCopy> split_box(const BoxCopy& box, std::size_t most_bytes) {
  return detail::split_box(box, most_bytes);
}

void copy_on_host(const BoxTable& table, std::span<void* const> bases) { detail::copy_on_host(table, bases); }

void reduce_on_host(const Reduction& reduction, std::span<void* const> bases) {
  reduce_share(reduction, bases.data(), 0, 1);
}

}  // namespace twinmem::detail::services
