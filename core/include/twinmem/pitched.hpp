#pragma once

#include <cstddef>
#include <type_traits>

#include <twinmem/array.hpp>

namespace twinmem {

/// Where the elements of a 2D or 3D array with padded rows lie. It owns nothing, and kernels may take it.
template <class T>
struct Pitched {
  T* data = nullptr;       ///< the first element, on one side
  std::size_t pitch = 0;   ///< bytes from one row to the next
  std::size_t width = 0;   ///< elements in a row
  std::size_t height = 0;  ///< rows in a plane
  std::size_t depth = 0;   ///< planes

  /// Padding included.
  TWINMEM_PORTABLE std::size_t bytes() const { return pitch * height * depth; }
  /// Its first element. Bounds are not checked.
  TWINMEM_PORTABLE T* row(std::size_t y, std::size_t z = 0) const {
    using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
    return reinterpret_cast<T*>(reinterpret_cast<Byte*>(data) + (((z * height) + y) * pitch));
  }
  /// Bounds are not checked.
  TWINMEM_PORTABLE T& operator()(std::size_t x, std::size_t y, std::size_t z = 0) const {
    return row(y, z)[x];
  }
};

namespace detail {
/// Throws `OutOfMemory` if it, or the size of the whole array, overflows.
TWINMEM_EXPORT std::size_t pitch_of(const Axes<1>& extents, std::size_t element_bytes, std::size_t alignment);
TWINMEM_EXPORT void sync_pitched(Side to, const Pitched<const std::byte>& array, std::size_t element_bytes,
                                 const Axes<0>& first, const Axes<1>& count, Stream stream, CallSite site);

template <class T>
Pitched<T> pitched_shape(const Axes<1>& extents, std::size_t alignment) {
  const std::size_t pitch = pitch_of(extents, sizeof(T), alignment < alignof(T) ? alignof(T) : alignment);
  return {nullptr, pitch, extents[0], extents[1], extents[2]};
}
}  // namespace detail

/// Owns a pitched array of any kind. Every row is aligned as the options say, on both sides.
template <class T>
class PitchedArray {
  static_assert(std::is_trivially_copyable_v<T>, "elements are moved between sides as bytes");

 public:
  /// It is empty.
  PitchedArray() = default;
  /// Uninitialised, with axis 0 fastest. Throws `OutOfMemory`.
  explicit PitchedArray(const Axes<1>& extents, const AllocOptions& options = {},
                        CallSite site = CallSite::here())
      : shape_(detail::pitched_shape<T>(extents, options.alignment)),
        storage_(shape_.bytes(), aligned(options), site) {}

  /// The host side. Its `data` is null if there is none.
  Pitched<T> host() const { return at(host_ptr(storage_.data())); }
  /// The device side. Its `data` is null if there is none.
  Pitched<T> device() const { return at(device_ptr(storage_.data())); }

  /// The block, padding included, for tracked access.
  Array<std::byte>& storage() { return storage_; }
  /// The array, given the first byte of either side of its storage.
  Pitched<T> at(const void* first) const {
    Pitched<T> placed = storage_.empty() ? Pitched<T>{} : shape_;
    placed.data = static_cast<T*>(const_cast<void*>(first));  // NOLINT(*-const-cast)
    return placed;
  }

  /// As `twinmem::to_device`, of all elements.
  void to_device(Stream stream = {}, CallSite site = CallSite::here()) const {
    sync(Side::Device, {}, extents(), stream, site);
  }
  /// As `twinmem::to_host`, of all elements.
  void to_host(Stream stream = {}, CallSite site = CallSite::here()) {
    sync(Side::Host, {}, extents(), stream, site);
  }

  /// `count` elements on each axis, from `first`. Throws if those leave the array.
  void to_device(const Axes<0>& first, const Axes<1>& count, Stream stream = {},
                 CallSite site = CallSite::here()) const {
    sync(Side::Device, first, count, stream, site);
  }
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
