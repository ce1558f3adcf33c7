// The typed layer: free functions that count elements.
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

/// A span, vector, `Array` or the like, whose bytes mean the same on the other side.
template <class R>
concept Elements = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
                   std::is_trivially_copyable_v<std::ranges::range_value_t<R>> &&
                   !std::is_same_v<std::ranges::range_value_t<R>, Region>;
}  // namespace detail

/// The same element on the device. Null if `ptr` is unknown or its block has no such side now. It copies
/// nothing.
template <class T>
T* device_ptr(T* ptr) noexcept {
  return static_cast<T*>(detail::side_ptr(ptr, Side::Device));
}

/// The same element on the host. Null if `ptr` is unknown or its block has no such side. It copies nothing.
template <class T>
T* host_ptr(T* ptr) noexcept {
  return static_cast<T*>(detail::side_ptr(ptr, Side::Host));
}

/// The same elements on the device. Throws `InvalidPointer` if they are not all there.
template <class T, std::size_t Extent>
std::span<T> device_span(std::span<T, Extent> host) {
  return {static_cast<T*>(detail::device_range(host.data(), host.size_bytes())), host.size()};
}

/// One entry of a batch. It is checked when the batch is synced.
template <class T>
Region region(const T* data, std::size_t count) {
  return {data, detail::bytes_of<T>(count)};
}

template <detail::Elements R>
Region region(const R& elements) {
  return region(std::ranges::data(elements), std::ranges::size(elements));
}

/// Copies the elements to their mirror, whether they have changed or not. With a stream, leave them alone
/// until it has passed; pageable ones may block. With none, it waits for earlier device work and is complete
/// on return. Throws `InvalidPointer` unless they lie in a block with both sides.
template <class T>
void to_device(const T* host, std::size_t count, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().to_device(host, detail::bytes_of<T>(count), stream, site);
}

/// As `to_device`, in the other direction. Wait for the stream before you read the elements.
template <class T>
void to_host(const T* host, std::size_t count, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().to_host(host, detail::bytes_of<T>(count), stream, site);
}

/// Copies only the elements that are stale on side `to`. It blocks and throws as `to_device` does.
template <class T>
void prefetch(const T* ptr, std::size_t count, Side to, Stream stream = {},
              CallSite site = CallSite::here()) {
  MemoryManager::instance().prefetch(ptr, detail::bytes_of<T>(count), to, stream, site);
}

template <detail::Elements R>
void to_device(const R& host, Stream stream = {}, CallSite site = CallSite::here()) {
  to_device(std::ranges::data(host), std::ranges::size(host), stream, site);
}

template <detail::Elements R>
void to_host(const R& host, Stream stream = {}, CallSite site = CallSite::here()) {
  to_host(std::ranges::data(host), std::ranges::size(host), stream, site);
}

template <detail::Elements R>
void prefetch(const R& elements, Side to, Stream stream = {}, CallSite site = CallSite::here()) {
  prefetch(std::ranges::data(elements), std::ranges::size(elements), to, stream, site);
}

/// Many ranges at once. If one is invalid, nothing is copied.
inline void to_device(std::span<const Region> regions, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().to_device(regions, stream, site);
}

/// Many ranges at once. If one is invalid, nothing is copied.
inline void to_host(std::span<const Region> regions, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().to_host(regions, stream, site);
}

inline void to_device(std::initializer_list<Region> regions, Stream stream = {},
                      CallSite site = CallSite::here()) {
  to_device(std::span<const Region>(regions), stream, site);
}

inline void to_host(std::initializer_list<Region> regions, Stream stream = {},
                    CallSite site = CallSite::here()) {
  to_host(std::span<const Region>(regions), stream, site);
}

/// A box of the array that starts at `host`.
template <class T>
void to_device(const T* host, const Box& box, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().to_device(host, sizeof(T), box, stream, site);
}

/// A box of the array that starts at `host`.
template <class T>
void to_host(const T* host, const Box& box, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().to_host(host, sizeof(T), box, stream, site);
}

template <detail::Elements R>
void to_device(const R& host, const Box& box, Stream stream = {}, CallSite site = CallSite::here()) {
  detail::require_extents_fit(box, std::ranges::size(host));
  to_device(std::ranges::data(host), box, stream, site);
}

template <detail::Elements R>
void to_host(const R& host, const Box& box, Stream stream = {}, CallSite site = CallSite::here()) {
  detail::require_extents_fit(box, std::ranges::size(host));
  to_host(std::ranges::data(host), box, stream, site);
}

/// Copies between any two arrays that do not overlap. Each address says its side, and need not be twinmem's.
/// It blocks with no stream, and may for pageable memory. Throws `InvalidPointer` if a range starts in a
/// block and leaves it.
template <class T>
void copy(T* to, const T* from, std::size_t count, Stream stream = {}, CallSite site = CallSite::here()) {
  static_assert(std::is_trivially_copyable_v<T>, "copy moves elements as bytes");
  detail::copy_bytes(to, from, detail::bytes_of<T>(count), stream, site);
}

/// Sets `count` elements on the side that `to` addresses. It blocks with no stream. Throws `InvalidPointer`
/// if the range starts in a block and leaves it.
template <class T>
void fill(T* to, std::size_t count, const std::type_identity_t<T>& value, Stream stream = {},
          CallSite site = CallSite::here()) {
  static_assert(std::is_trivially_copyable_v<T>, "fill writes elements as bytes");
  // NOLINTNEXTLINE(bugprone-sizeof-expression)
  static_assert(sizeof(T) <= detail::max_fill_bytes, "fill passes the value as a kernel argument");
  detail::fill_bytes(to, detail::bytes_of<T>(count), std::as_bytes(std::span<const T, 1>(&value, 1)), stream,
                     site);
}

/// The count comes before the value.
template <class T, std::floating_point Count>
void fill(T* to, Count count, const std::type_identity_t<T>& value, Stream stream = {},
          CallSite site = {}) = delete;

/// The first element whose bytes differ between host and device, if any. Waits for the device, changes
/// nothing. Throws `InvalidPointer` unless the range lies in a block.
template <class T>
std::optional<std::size_t> first_difference(const T* ptr, std::size_t count) {
  const std::optional<std::size_t> byte = detail::first_different_byte(ptr, detail::bytes_of<T>(count));
  if (!byte) return std::nullopt;
  return *byte / sizeof(T);
}

}  // namespace twinmem
