// Declares syncs and tracked access for Kokkos Views, and Views of twinmem's blocks. Each call takes a View
// or a subview of either side of a block. It throws `Error` if strides cannot locate the View's elements, as
// with `LayoutTiled`.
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

/// Returns the access to declare for the View's whole span. `Write` becomes `ReadWrite` if the View has gaps,
/// because the elements in the gaps must keep their values.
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

template <View V, class InstanceOrStream>
auto on_device(const V& view, Access access, const InstanceOrStream& instance, CallSite site) {
  prepare_for_kernels(view.data(), devices_of(instance));
  struct Owned {
    V owner;
    InstanceOrStream instance;
    // The guard is the last member, so that it ends before the View and the instance do.
    twinmem::detail::AccessGuard guard;
  };
  const std::size_t bytes = span_bytes(view);
  Owned owned = {
      view, instance,
      twinmem::detail::access_device(view.data(), bytes, access_to_span(view, access), instance, site)};
  const void* const data = bytes == 0 ? view.data() : owned.guard.data();
  return view_at<KernelSpace>(data, view, std::move(owned), view.label());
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

/// Returns a View of the host side of `view`, and copies nothing. The result keeps the allocation of `view`
/// alive. Throws `InvalidPointer` unless the elements lie in a block with a host side.
template <detail::View V>
auto host_view(const V& view) {
  const std::size_t bytes = detail::span_bytes(view);
  return detail::view_at<Kokkos::HostSpace>(
      bytes == 0 ? view.data() : detail::address_on_side(Side::Host, view.data(), bytes), view, view,
      view.label());
}

/// Returns a View of the device side of `view`, and copies nothing. The result keeps the allocation of `view`
/// alive. Throws `InvalidPointer` unless the elements lie in a block for which `device_ptr` gives an address,
/// and `Error` if Kokkos's kernels run on another backend or device.
template <detail::View V>
auto device_view(const V& view) {
  detail::prepare_for_kernels(view.data(), detail::devices_of(Stream()));
  const std::size_t bytes = detail::span_bytes(view);
  return detail::view_at<detail::KernelSpace>(
      bytes == 0 ? view.data() : detail::address_on_side(Side::Device, view.data(), bytes), view, view,
      view.label());
}

/// Returns a View of the host side of the array at `ptr`, which may be on either side of any block. `extents`
/// are the View's extents or its layout, as in `host_view<double**>(u, nx, ny)`. The block must outlive the
/// View. The call copies nothing, and throws `InvalidPointer` unless the elements lie in a block with a host
/// side.
template <class DataType, class Layout = detail::DefaultLayout, class T, class... Extents>
auto host_view(T* ptr, const Extents&... extents) {
  return host_view(detail::unmanaged<DataType, Layout>(ptr, extents...));
}

/// Returns a View of the device side of the array at `ptr`, which may be on either side of any block.
/// `extents` are the View's extents or its layout. The block must outlive the View. The call copies nothing,
/// and throws as the `device_view` of a View does.
template <class DataType, class Layout = detail::DefaultLayout, class T, class... Extents>
auto device_view(T* ptr, const Extents&... extents) {
  return device_view(detail::unmanaged<DataType, Layout>(ptr, extents...));
}

}  // namespace twinmem::kokkos

namespace twinmem {

/// Copies the elements of `view` to the device on `stream`, without those in its gaps. The call blocks and
/// throws as the `to_device` of a pointer does.
template <kokkos::detail::View V>
void to_device(const V& view, Stream stream = {}, CallSite site = CallSite::here()) {
  kokkos::detail::sync(Side::Device, view, stream, site);
}

/// Copies the elements of `view` to the host on `stream`, without those in its gaps. The call blocks and
/// throws as the `to_host` of a pointer does.
template <kokkos::detail::View V>
void to_host(const V& view, Stream stream = {}, CallSite site = CallSite::here()) {
  kokkos::detail::sync(Side::Host, view, stream, site);
}

/// Copies to side `to` whatever is stale there in the span of `view`, including its gaps, on `stream`. The
/// call blocks and throws as the `prefetch` of a pointer does.
template <kokkos::detail::View V>
void prefetch(const V& view, Side to, Stream stream = {}, CallSite site = CallSite::here()) {
  MemoryManager::instance().prefetch(view.data(), kokkos::detail::span_bytes(view), to, stream, site);
}

/// Declares that the work of `instance` uses `view` on the device, in the way that `access` says, and returns
/// a device View for that work. The access lasts as long as the result or any copy of it, and covers the span
/// of `view`, including its gaps. The call copies, blocks and throws as the `on_device` of a pointer does. It
/// also throws `Error` if `instance` is on another device than the block.
template <kokkos::detail::View V, kokkos::detail::Instance Exec>
[[nodiscard]] auto on_device(const V& view, Access access, const Exec& instance,
                             CallSite site = CallSite::here()) {
  return kokkos::detail::on_device(view, access, instance, site);
}

/// Declares that the work on `stream` uses `view` on the device, in the way that `access` says, and returns a
/// device View for that work. With no stream, the access covers all device work. It lasts as long as the
/// result or any copy of it. The call copies, blocks and throws as the `on_device` of a pointer does.
template <kokkos::detail::View V>
[[nodiscard]] auto on_device(const V& view, Access access, Stream stream = {},
                             CallSite site = CallSite::here()) {
  return kokkos::detail::on_device(view, access, stream, site);
}

/// Declares that the host uses `view` in the way that `access` says, and returns a host View, which is valid
/// until the next access that conflicts with it. The call copies, blocks and throws as the `on_host` of a
/// pointer does.
///
/// Kokkos constructs and destroys the elements of a `MirroredSpace` View on the device. If those elements
/// have a destructor, the call therefore throws `Error` unless `access` is `Read`.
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

/// Tells twinmem that you have written `view` on `side` without `on_device` or `on_host`. The call throws as
/// the `mark_modified` of a pointer does. It also throws `Error` if the View has gaps, and any of its span is
/// stale on `side`.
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

/// Returns true if nothing in the span of `view`, including its gaps, is stale on `side`. Throws
/// `InvalidPointer` unless the span lies in a block.
template <kokkos::detail::View V>
bool is_current(const V& view, Side side) {
  return detail::bytes_are_current(view.data(), kokkos::detail::span_bytes(view), side);
}

}  // namespace twinmem
