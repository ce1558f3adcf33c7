#pragma once

#include <cstddef>
#include <optional>

#include <twinmem/typed.hpp>

namespace twinmem {

namespace detail {
TWINMEM_EXPORT void advise_bytes(const void* ptr, std::size_t bytes, Advice advice,
                                 std::optional<int> device);
}  // namespace detail

/// A hint for the pages of a `Unified` or `System` range, until its block ends; other kinds ignore it.
/// `device` is by default the block's. Throws `InvalidPointer` unless the range lies in a block.
template <class T>
void advise(const T* ptr, std::size_t count, Advice advice, std::optional<int> device = {}) {
  detail::advise_bytes(ptr, detail::bytes_of<T>(count), advice, device);
}

template <detail::Elements R>
void advise(const R& elements, Advice advice, std::optional<int> device = {}) {
  advise(std::ranges::data(elements), std::ranges::size(elements), advice, device);
}

}  // namespace twinmem
