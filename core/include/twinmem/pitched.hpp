// Declares arrays of two or three dimensions whose rows are padded to an alignment.
#pragma once

#include <cstddef>
#include <type_traits>

#include <twinmem/array.hpp>

namespace twinmem {

/// Describes where the elements of an array with padded rows lie, on one side. It owns no memory, and can be
/// passed to kernels by value.
template <class T>
struct Pitched {
  T* data = nullptr;       ///< `data` points to the first element.
  std::size_t pitch = 0;   ///< Each row starts `pitch` bytes after the previous row.
  std::size_t width = 0;   ///< A row has `width` elements.
  std::size_t height = 0;  ///< A plane has `height` rows.
  std::size_t depth = 0;   ///< The array has `depth` planes.

  /// Returns the size of the array in bytes, including the padding.
  TWINMEM_PORTABLE std::size_t bytes() const { return pitch * height * depth; }
  /// Returns the first element of row `y` in plane `z`, without checking bounds.
  TWINMEM_PORTABLE T* row(std::size_t y, std::size_t z = 0) const {
    using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
    return reinterpret_cast<T*>(reinterpret_cast<Byte*>(data) + (((z * height) + y) * pitch));
  }
  /// Returns element `x` of row `y` in plane `z`, without checking bounds.
  TWINMEM_PORTABLE T& operator()(std::size_t x, std::size_t y, std::size_t z = 0) const {
    return row(y, z)[x];
  }
};

namespace detail {
/// Returns the size of a row, rounded up to `alignment`. Throws `OutOfMemory` if that size or the size of the
/// whole array overflows.
TWINMEM_EXPORT std::size_t pitch_of(const Axes<1>& extents, std::size_t element_bytes, std::size_t alignment);
TWINMEM_EXPORT void sync_pitched(Side to, const Pitched<const std::byte>& array, std::size_t element_bytes,
                                 const Axes<0>& first, const Axes<1>& count, Stream stream, CallSite site);

template <class T>
Pitched<T> pitched_shape(const Axes<1>& extents, std::size_t alignment) {
  const std::size_t pitch = pitch_of(extents, sizeof(T), alignment < alignof(T) ? alignof(T) : alignment);
  return {nullptr, pitch, extents[0], extents[1], extents[2]};
}
}  // namespace detail

/// Owns a pitched array of any kind. Every row is aligned to `AllocOptions::alignment`, on both sides.
template <class T>
class PitchedArray {
  static_assert(std::is_trivially_copyable_v<T>, "elements are moved between sides as bytes");

 public:
  /// Makes an empty array.
  PitchedArray() = default;
  /// Allocates `extents` uninitialised elements, with axis 0 fastest, and with the given `options`. The call
  /// blocks and throws as `MemoryManager::allocate` does.
  explicit PitchedArray(const Axes<1>& extents, const AllocOptions& options = {},
                        CallSite site = CallSite::here())
      : shape_(detail::pitched_shape<T>(extents, options.alignment)),
        storage_(shape_.bytes(), aligned(options), site) {}

  /// Returns the host side. Its `data` is null if the array has no host side.
  Pitched<T> host() const { return at(host_ptr(storage_.data())); }
  /// Returns the device side. Its `data` is null wherever `device_ptr` would return null.
  Pitched<T> device() const { return at(device_ptr(storage_.data())); }

  /// Returns the underlying block, including the padding. Pass it to `on_device` or `on_host` for tracked
  /// access.
  Array<std::byte>& storage() { return storage_; }
  /// Returns the array on the side that `first` addresses. `first` is the first byte of `storage()` on that
  /// side, as a tracked access gives it.
  Pitched<T> at(const void* first) const {
    Pitched<T> placed = storage_.empty() ? Pitched<T>{} : shape_;
    placed.data = static_cast<T*>(const_cast<void*>(first));  // NOLINT(*-const-cast)
    return placed;
  }

  /// Copies all elements to the device on `stream`. The call blocks and throws as `twinmem::to_device` does.
  void to_device(Stream stream = {}, CallSite site = CallSite::here()) const {
    sync(Side::Device, {}, extents(), stream, site);
  }
  /// Copies all elements to the host on `stream`. The call blocks and throws as `twinmem::to_host` does.
  void to_host(Stream stream = {}, CallSite site = CallSite::here()) {
    sync(Side::Host, {}, extents(), stream, site);
  }

  /// Copies to the device the part that starts at index `first` and has `count` elements on each axis. Throws
  /// `InvalidPointer` if the part leaves the array.
  void to_device(const Axes<0>& first, const Axes<1>& count, Stream stream = {},
                 CallSite site = CallSite::here()) const {
    sync(Side::Device, first, count, stream, site);
  }
  /// Copies to the host the part that starts at index `first` and has `count` elements on each axis. Throws
  /// `InvalidPointer` if the part leaves the array.
  void to_host(const Axes<0>& first, const Axes<1>& count, Stream stream = {},
               CallSite site = CallSite::here()) {
    sync(Side::Host, first, count, stream, site);
  }

 private:
  static AllocOptions aligned(AllocOptions options) {
    if (options.alignment != 0 && options.alignment < alignof(T)) options.alignment = alignof(T);
    return options;
  }
  Axes<1> extents() const {
    const Pitched<T> shape = at(nullptr);
    return {shape.width, shape.height, shape.depth};
  }
  void sync(Side to, const Axes<0>& first, const Axes<1>& count, Stream stream, CallSite site) const {
    detail::sync_pitched(to, {storage_.data(), shape_.pitch, shape_.width, shape_.height, shape_.depth},
                         sizeof(T), first, count, stream, site);
  }

  Pitched<T> shape_;
  Array<std::byte> storage_;
};

}  // namespace twinmem
