// Declares the free functions that look up, sync, copy and fill memory. They count elements rather than
// bytes.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>

#include <twinmem/memory_manager.hpp>

namespace twinmem {

namespace detail {
inline constexpr std::size_t max_fill_bytes = 1024;

TWINMEM_EXPORT void* side_ptr(const void* ptr, Side side) noexcept;
TWINMEM_EXPORT void* device_range(const void* ptr, std::size_t bytes);
TWINMEM_EXPORT void copy_bytes(void* to, const void* from, std::size_t bytes, Stream stream, CallSite site);
TWINMEM_EXPORT void fill_bytes(void* to, std::size_t bytes, std::span<const std::byte> pattern, Stream stream,
                               CallSite site);
TWINMEM_EXPORT std::optional<std::size_t> first_different_byte(const void* ptr, std::size_t bytes);

TWINMEM_EXPORT void require_extents_fit(const Box& box, std::size_t elements);

/// Matches a contiguous range, such as a span, a vector or an `Array`, whose elements can be copied as bytes.
template <class R>
concept Elements = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
                   std::is_trivially_copyable_v<std::ranges::range_value_t<R>> &&
                   !std::is_same_v<std::ranges::range_value_t<R>, Region>;
}  // namespace detail

/// Returns the device address of the element at `ptr`, and copies nothing. Returns null if `ptr` is in no
/// block, if the block has no device side, if its lazy mirror does not exist yet, or if its mirror is
/// evictable.
template <class T>
T* device_ptr(T* ptr) noexcept {
  return static_cast<T*>(detail::side_ptr(ptr, Side::Device));
}

/// Returns the host address of the element at `ptr`, and copies nothing. Returns null if `ptr` is in no
/// block, or if the block has no host side.
template <class T>
T* host_ptr(T* ptr) noexcept {
  return static_cast<T*>(detail::side_ptr(ptr, Side::Host));
}

/// Returns the device side of the elements of `host`, and copies nothing. Throws `InvalidPointer` unless all
/// of them lie in one block for which `device_ptr` gives an address.
template <class T, std::size_t Extent>
std::span<T> device_span(std::span<T, Extent> host) {
  return {static_cast<T*>(detail::device_range(host.data(), host.size_bytes())), host.size()};
}

/// Returns the `count` elements from `data` as one entry of a batch. The range is checked when the batch is
/// synced.
template <class T>
Region region(const T* data, std::size_t count) {
  return {data, detail::bytes_of<T>(count)};
}

/// Returns all of `elements`, which is a span, a vector or an `Array`, as one entry of a batch.
template <detail::Elements R>
Region region(const R& elements) {
  return region(std::ranges::data(elements), std::ranges::size(elements));
}

/// Copies `count` elements from `host` to their mirror, whether or not they have changed.
///
/// With a stream, do not change the elements until the stream has finished the copy. The call may block if
/// they are pageable. With no stream, the call waits for earlier device work, and the copy is complete when
/// it returns. Throws `InvalidPointer` unless the range lies in a block with both sides.
template <class T>
void to_device(const T* host, std::size_t count, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().to_device(host, detail::bytes_of<T>(count), stream, site);
}

/// Copies `count` elements from the mirror to `host`, whether or not they have changed.
///
/// With a stream, wait for the stream before you touch the elements. The call may block if they are pageable.
/// With no stream, the call waits for earlier device work, and the copy is complete when it returns. Throws
/// `InvalidPointer` unless the range lies in a block with both sides.
template <class T>
void to_host(const T* host, std::size_t count, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().to_host(host, detail::bytes_of<T>(count), stream, site);
}

/// Copies to side `to` those of the `count` elements from `ptr` that are stale there, on `stream`. The call
/// blocks and throws as `to_device` does. For a block with a mirror, it also throws `Error` during a capture.
template <class T>
void prefetch(const T* ptr, std::size_t count, Side to, Stream stream = {},
              CallSite site = CallSite::here()) {
  MemoryManager::instance().prefetch(ptr, detail::bytes_of<T>(count), to, stream, site);
}

/// Calls `to_device` for all elements of `host`, which is a span, a vector or an `Array`.
template <detail::Elements R>
void to_device(const R& host, Stream stream = {}, CallSite site = CallSite::here()) {
  to_device(std::ranges::data(host), std::ranges::size(host), stream, site);
}

/// Calls `to_host` for all elements of `host`, which is a span, a vector or an `Array`.
template <detail::Elements R>
void to_host(const R& host, Stream stream = {}, CallSite site = CallSite::here()) {
  to_host(std::ranges::data(host), std::ranges::size(host), stream, site);
}

/// Calls `prefetch` for all of `elements`, which is a span, a vector or an `Array`.
template <detail::Elements R>
void prefetch(const R& elements, Side to, Stream stream = {}, CallSite site = CallSite::here()) {
  prefetch(std::ranges::data(elements), std::ranges::size(elements), to, stream, site);
}

/// Copies each of `regions` to its mirror, in one batch on `stream`. Throws `InvalidPointer`, and copies
/// nothing, unless every region lies in a block with both sides.
inline void to_device(std::span<const Region> regions, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().to_device(regions, stream, site);
}

/// Copies each of `regions` from its mirror to the host, in one batch on `stream`. Throws `InvalidPointer`,
/// and copies nothing, unless every region lies in a block with both sides.
inline void to_host(std::span<const Region> regions, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().to_host(regions, stream, site);
}

/// Calls `to_device` for a batch of `regions` that is written in braces.
inline void to_device(std::initializer_list<Region> regions, Stream stream = {},
                      CallSite site = CallSite::here()) {
  to_device(std::span<const Region>(regions), stream, site);
}

/// Calls `to_host` for a batch of `regions` that is written in braces.
inline void to_host(std::initializer_list<Region> regions, Stream stream = {},
                    CallSite site = CallSite::here()) {
  to_host(std::span<const Region>(regions), stream, site);
}

/// Copies the part `box` of the array that starts at `host` to its mirror, on `stream`. Throws
/// `InvalidPointer` if the part leaves the box's extents or the block.
template <class T>
void to_device(const T* host, const Box& box, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().to_device(host, sizeof(T), box, stream, site);
}

/// Copies the part `box` of the array that starts at `host` from its mirror to the host, on `stream`. Throws
/// `InvalidPointer` if the part leaves the box's extents or the block.
template <class T>
void to_host(const T* host, const Box& box, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().to_host(host, sizeof(T), box, stream, site);
}

/// Calls `to_device` for the part `box` of `host`, which is a span, a vector or an `Array`. Also throws
/// `InvalidPointer` if the box's extents cover more elements than `host` has.
template <detail::Elements R>
void to_device(const R& host, const Box& box, Stream stream = {}, CallSite site = CallSite::here()) {
  detail::require_extents_fit(box, std::ranges::size(host));
  to_device(std::ranges::data(host), box, stream, site);
}

/// Calls `to_host` for the part `box` of `host`, which is a span, a vector or an `Array`. Also throws
/// `InvalidPointer` if the box's extents cover more elements than `host` has.
template <detail::Elements R>
void to_host(const R& host, const Box& box, Stream stream = {}, CallSite site = CallSite::here()) {
  detail::require_extents_fit(box, std::ranges::size(host));
  to_host(std::ranges::data(host), box, stream, site);
}

/// Copies `count` elements from `from` to `to`, on `stream`. Each address may be on either side, and need not
/// lie in a block. The call blocks if there is no stream or both arrays are on the host, and may block for
/// pageable memory. Throws `InvalidPointer` if the arrays overlap, or if one starts in a block and runs past
/// its end.
template <class T>
void copy(T* to, const T* from, std::size_t count, Stream stream = {}, CallSite site = CallSite::here()) {
  static_assert(std::is_trivially_copyable_v<T>, "copy moves elements as bytes");
  detail::copy_bytes(to, from, detail::bytes_of<T>(count), stream, site);
}

/// Sets `count` elements from `to` to `value`, on the side that `to` addresses, in the order of `stream`. An
/// element has at most 1 KiB. The call blocks if there is no stream or `to` is on the host. Throws
/// `InvalidPointer` if the range starts in a block and runs past its end.
template <class T>
void fill(T* to, std::size_t count, const std::type_identity_t<T>& value, Stream stream = {},
          CallSite site = CallSite::here()) {
  static_assert(std::is_trivially_copyable_v<T>, "fill writes elements as bytes");
  // NOLINTNEXTLINE(bugprone-sizeof-expression)
  static_assert(sizeof(T) <= detail::max_fill_bytes, "fill passes the value as a kernel argument");
  detail::fill_bytes(to, detail::bytes_of<T>(count), std::as_bytes(std::span<const T, 1>(&value, 1)), stream,
                     site);
}

/// A floating-point `count` is refused, because it means that the count and the value have been swapped.
template <class T, std::floating_point Count>
void fill(T* to, Count count, const std::type_identity_t<T>& value, Stream stream = {},
          CallSite site = {}) = delete;

/// Compares the two sides of `count` elements from `ptr`. Returns the index of the first element whose bytes
/// differ, or nothing if all are equal. The call waits for the device, and changes neither side. Throws
/// `InvalidPointer` unless the range lies in a block.
template <class T>
std::optional<std::size_t> first_difference(const T* ptr, std::size_t count) {
  const std::optional<std::size_t> byte = detail::first_different_byte(ptr, detail::bytes_of<T>(count));
  if (!byte) return std::nullopt;
  return *byte / sizeof(T);
}

}  // namespace twinmem
