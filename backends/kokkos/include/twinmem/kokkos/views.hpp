// Mirrors as Views. Each call takes a View or subview of either side of a block in the registry.
#pragma once

#include <Kokkos_Core.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include <twinmem/access.hpp>
#include <twinmem/interop.hpp>
#include <twinmem/kokkos/internals.hpp>

namespace twinmem::kokkos {

namespace detail {

template <class V>
concept View = Kokkos::is_view<V>::value;

using KernelSpace = Kokkos::DefaultExecutionSpace::memory_space;
using DefaultLayout = Kokkos::DefaultExecutionSpace::array_layout;

template <View V>
std::size_t span_bytes(const V& view) {
  return twinmem::detail::bytes_of<typename V::value_type>(span_of(view));
}

/// A View with gaps is tracked as its whole span, whose other elements must survive a `Write`.
template <View V>
Access access_to_span(const V& view, Access access) {
  const bool has_gaps = span_of(view) != view.size();
  return twinmem::detail::allowed<typename V::value_type>(
      access == Access::Write && has_gaps ? Access::ReadWrite : access);
}

template <View V>
void sync(Side to, const V& view, Stream stream, CallSite site) {
  if (span_of(view) == 0) return;
  constexpr std::size_t element_bytes = sizeof(typename V::value_type);
  std::array<twinmem::detail::Dimension, static_cast<std::size_t>(V::rank)> dimensions = {};
  if constexpr (static_cast<std::size_t>(V::rank) != 0) {
    for (std::size_t i = 0; i < dimensions.size(); ++i) {
      dimensions[i] = {view.extent(i), static_cast<std::ptrdiff_t>(view.stride(i) * element_bytes)};
    }
  }
  twinmem::detail::sync_strided(to, view.data(), element_bytes, dimensions, stream, site);
}

template <View V, class Where>
auto on_device(const V& view, Access access, const Where& where, CallSite site) {
  offer_to_kernels(view.data(), devices_of(where));
  struct Kept {
    V owner;
    Where where;
    twinmem::detail::AccessGuard lease;  // last, so that it ends first
  };
  const std::size_t bytes = span_bytes(view);
  Kept kept = {view, where,
               twinmem::detail::access_device(view.data(), bytes, access_to_span(view, access), where, site)};
  const void* const data = bytes == 0 ? view.data() : kept.lease.data();
  return view_at<KernelSpace>(data, view, std::move(kept), view.label());
}

template <class DataType, class Layout, class T, class... Extents>
auto unmanaged(T* ptr, const Extents&... extents) {
  using Result =
      Kokkos::View<DataType, Layout, Kokkos::AnonymousSpace, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;
  if constexpr ((std::integral<Extents> && ...)) {
    return Result(ptr, static_cast<std::size_t>(extents)...);
  } else {
    return Result(ptr, extents...);
  }
}

}  // namespace detail

/// The same elements on the host, as they are. The result keeps `view`'s allocation alive. It copies nothing,
/// and throws `InvalidPointer` if there is no such side.
template <detail::View V>
auto host_view(const V& view) {
  const std::size_t bytes = detail::span_bytes(view);
  return detail::view_at<Kokkos::HostSpace>(
      bytes == 0 ? view.data() : detail::same_bytes_on(Side::Host, view.data(), bytes), view, view,
      view.label());
}

/// As `host_view`, on the device.
template <detail::View V>
auto device_view(const V& view) {
  detail::offer_to_kernels(view.data(), detail::devices_of(Stream()));
  const std::size_t bytes = detail::span_bytes(view);
  return detail::view_at<detail::KernelSpace>(
      bytes == 0 ? view.data() : detail::same_bytes_on(Side::Device, view.data(), bytes), view, view,
      view.label());
}

/// A View of any block, from either side's address and extents or a layout: `host_view<double**>(u, nx, ny)`.
/// The block must outlive it.
template <class DataType, class Layout = detail::DefaultLayout, class T, class... Extents>
auto host_view(T* ptr, const Extents&... extents) {
  return host_view(detail::unmanaged<DataType, Layout>(ptr, extents...));
}

/// As the `host_view` of a block, on the device.
template <class DataType, class Layout = detail::DefaultLayout, class T, class... Extents>
auto device_view(T* ptr, const Extents&... extents) {
  return device_view(detail::unmanaged<DataType, Layout>(ptr, extents...));
}

}  // namespace twinmem::kokkos

namespace twinmem {

/// Copies exactly the View's elements.
template <kokkos::detail::View V>
void to_device(const V& view, Stream stream = {}, CallSite site = CallSite::here()) {
  kokkos::detail::sync(Side::Device, view, stream, site);
}

/// Copies exactly the View's elements.
template <kokkos::detail::View V>
void to_host(const V& view, Stream stream = {}, CallSite site = CallSite::here()) {
  kokkos::detail::sync(Side::Host, view, stream, site);
}

/// A View with gaps is taken for its whole span, here and in tracked access.
template <kokkos::detail::View V>
void prefetch(const V& view, Side to, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().prefetch(view.data(), kokkos::detail::span_bytes(view), to, stream, site);
}

/// A device View whose access lasts as long as it or any copy of it does, and covers the instance's work.
template <kokkos::detail::View V, kokkos::detail::Instance Exec>
[[nodiscard]] auto on_device(const V& view, Access access, const Exec& instance,
                             CallSite site = CallSite::here()) {
  return kokkos::detail::on_device(view, access, instance, site);
}

/// With no stream, it covers all device work.
template <kokkos::detail::View V>
[[nodiscard]] auto on_device(const V& view, Access access, Stream stream = {},
                             CallSite site = CallSite::here()) {
  return kokkos::detail::on_device(view, access, stream, site);
}

/// A host View that holds until the next access that conflicts with it. Kokkos constructs and destroys the
/// elements of a `MirroredSpace` View on the device, so if they have a destructor, it throws `Error` unless
/// `access` is `Read`.
template <kokkos::detail::View V>
auto on_host(const V& view, Access access, CallSite site = CallSite::here()) {
  if constexpr (kokkos::detail::InMirroredSpace<V> && kokkos::detail::OwnsResources<typename V::value_type>) {
    if (access != Access::Read) {
      throw Error("twinmem: on_host of '" + view.label() +
                  "': its elements have a destructor, and the host has only a copy of their bytes, which "
                  "allows only Access::Read; use twinmem::kokkos::DualView, whose objects are on the host");
    }
  }
  detail::access_host(view.data(), kokkos::detail::span_bytes(view),
                      kokkos::detail::access_to_span(view, access), site);
  return kokkos::host_view(view);
}

/// Reports a write that was not made through `on_device` or `on_host`. The elements in a View's gaps must be
/// current on that side, or it throws `Error`.
template <kokkos::detail::View V>
void mark_modified(const V& view, Side side, CallSite site = CallSite::here()) {
  const std::size_t bytes = kokkos::detail::span_bytes(view);
  if (kokkos::detail::span_of(view) != view.size() && !detail::bytes_are_current(view.data(), bytes, side)) {
    throw Error("twinmem: mark_modified of '" + view.label() +
                "': the View has gaps, and some of its span is newer on the other side; write it through "
                "on_host or on_device, or sync it explicitly");
  }
  detail::mark_bytes_modified(view.data(), bytes, side, site);
}

template <kokkos::detail::View V>
bool is_current(const V& view, Side side) {
  return detail::bytes_are_current(view.data(), kokkos::detail::span_bytes(view), side);
}

}  // namespace twinmem
