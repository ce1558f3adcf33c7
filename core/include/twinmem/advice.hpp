// Declares `advise`, the counterpart of `cudaMemAdvise`.
#pragma once

#include <cstddef>
#include <optional>

#include <twinmem/typed.hpp>

namespace twinmem {

namespace detail {
TWINMEM_EXPORT void advise_bytes(const void* ptr, std::size_t bytes, Advice advice,
                                 std::optional<int> device);
}  // namespace detail

/// Gives the driver `advice` for the pages that hold `count` elements from `ptr`. The advice lasts until the
/// block is released or resized. Only `Unified` and `System` blocks take advice, and other kinds ignore it.
/// `device` is the device that the advice refers to, which by default is the block's own.
///
/// Throws `InvalidPointer` unless the range lies in a block, and `Error` if there is no such device.
template <class T>
void advise(const T* ptr, std::size_t count, Advice advice, std::optional<int> device = {}) {
  detail::advise_bytes(ptr, detail::bytes_of<T>(count), advice, device);
}

/// Calls `advise` for all of `elements`, which is a span, a vector or an `Array`.
template <detail::Elements R>
void advise(const R& elements, Advice advice, std::optional<int> device = {}) {
  advise(std::ranges::data(elements), std::ranges::size(elements), advice, device);
}

}  // namespace twinmem
