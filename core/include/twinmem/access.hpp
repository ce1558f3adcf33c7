// Declares tracked access: the caller says how it will use a range, and twinmem copies only the stale bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>

#include <twinmem/memory_manager.hpp>
#include <twinmem/typed.hpp>

namespace twinmem {

namespace detail {
struct Record;

/// Represents an open device access without an element type. It keeps the block's mirror from being evicted
/// until it is destroyed.
class TWINMEM_EXPORT AccessGuard {
 public:
  AccessGuard() = default;
  explicit AccessGuard(void* data, Record* record = nullptr, std::uint64_t token = 0)
      : data_(data), record_(record), token_(token) {}
  AccessGuard(AccessGuard&& other) noexcept { swap(other); }
  AccessGuard& operator=(AccessGuard&& other) noexcept {
    AccessGuard(std::move(other)).swap(*this);
    return *this;
  }
  AccessGuard(const AccessGuard&) = delete;
  AccessGuard& operator=(const AccessGuard&) = delete;
  ~AccessGuard() {
    if (record_ != nullptr) end();
  }

  void* data() const { return data_; }

 private:
  void end() noexcept;
  void swap(AccessGuard& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(record_, other.record_);
    std::swap(token_, other.token_);
  }

  void* data_ = nullptr;
  Record* record_ = nullptr;
  std::uint64_t token_ = 0;
};

TWINMEM_EXPORT AccessGuard access_device(const void* ptr, std::size_t bytes, Access access, Stream stream,
                                         CallSite site);
TWINMEM_EXPORT void* access_host(const void* ptr, std::size_t bytes, Access access, CallSite site);
TWINMEM_EXPORT void mark_bytes_modified(const void* ptr, std::size_t bytes, Side side, CallSite site);
TWINMEM_EXPORT bool bytes_are_current(const void* ptr, std::size_t bytes, Side side);

template <class T>
Access allowed(Access access) {
  if (std::is_const_v<T> && access != Access::Read) {
    throw Error("twinmem: const elements allow only Access::Read");
  }
  return access;
}
}  // namespace detail

/// Represents a declared use of a range on the device. It covers the work that is enqueued on its stream
/// while it lives, or all device work if it has no stream. Later accesses that conflict with it wait for that
/// work. The stream must outlive this object.
template <class T>
class TWINMEM_HANDLE DeviceAccess {
 public:
  /// Wraps an open access to `size` elements. Call `on_device` instead of this constructor.
  DeviceAccess(detail::AccessGuard guard, std::size_t size) : guard_(std::move(guard)), size_(size) {}

  /// Returns the device address of the range, or null if this object has been moved from. Only the work that
  /// this access covers may use the address.
  T* data() const { return static_cast<T*>(guard_.data()); }
  /// Returns the number of elements, or zero if this object has been moved from.
  std::size_t size() const { return data() == nullptr ? 0 : size_; }

 private:
  detail::AccessGuard guard_;
  std::size_t size_;
};

/// Declares that the work enqueued next on `stream` uses `count` elements from `host` on the device, in the
/// way that `access` says. The call uploads the elements that are stale on the device, unless `access` is
/// `Write`, and makes the stream wait for conflicting work. Keep the result alive until you have enqueued the
/// work.
///
/// With a stream, the call blocks only to copy pageable memory or to evict a mirror. With no stream, the
/// range is ready when the call returns.
///
/// Throws `InvalidPointer` unless the range lies in a block with a device side, and `OutOfMemory` if there is
/// no room for the mirror. Throws `Error` during a capture, or if `T` is const and `access` is not `Read`.
template <class T>
[[nodiscard]] DeviceAccess<T> on_device(T* host, std::size_t count, Access access, Stream stream = {},
                                        CallSite site = CallSite::here()) {
  return {detail::access_device(host, detail::bytes_of<T>(count), detail::allowed<T>(access), stream, site),
          count};
}

/// Declares that the host uses `count` elements from `host`, in the way that `access` says, and returns them.
/// The call blocks until conflicting device work has finished, and downloads the elements that are stale on
/// the host, unless `access` is `Write`. The span is valid until the next access that conflicts with it.
///
/// Throws `InvalidPointer` unless the range lies in a block with a host side. Throws `Error` inside a
/// `Graph`, or if `T` is const and `access` is not `Read`.
template <class T>
std::span<T> on_host(T* host, std::size_t count, Access access, CallSite site = CallSite::here()) {
  void* const data = detail::access_host(host, detail::bytes_of<T>(count), detail::allowed<T>(access), site);
  return {static_cast<T*>(data), count};
}

/// Tells twinmem that you have written `count` elements from `host` on `side` through a raw pointer, so that
/// the other side is stale. A write on the device may still be running, on any stream.
///
/// Throws `InvalidPointer` unless the range lies in a block, and `Error` inside a `Graph`. Also throws
/// `Error`, and changes nothing, if the other side has written any of these bytes since they were last
/// synced. To discard the other side's values, use an access with `Access::Write`.
template <class T>
void mark_modified(T* host, std::size_t count, Side side, CallSite site = CallSite::here()) {
  detail::mark_bytes_modified(host, detail::bytes_of<T>(count), side, site);
}

/// Returns true if none of the `count` elements from `ptr` is stale on `side`. The call does not wait for the
/// device. Throws `InvalidPointer` unless the range lies in a block.
template <class T>
bool is_current(const T* ptr, std::size_t count, Side side) {
  return detail::bytes_are_current(ptr, detail::bytes_of<T>(count), side);
}

/// Calls `on_device` for all elements of `host`, which is a span, a vector or an `Array`.
template <detail::Elements R>
  requires std::ranges::borrowed_range<R>
[[nodiscard]] auto on_device(R&& host, Access access, Stream stream = {}, CallSite site = CallSite::here()) {
  const std::span elements(std::forward<R>(host));
  return on_device(elements.data(), elements.size(), access, stream, site);
}

/// Calls `on_host` for all elements of `host`, which is a span, a vector or an `Array`.
template <detail::Elements R>
  requires std::ranges::borrowed_range<R>
auto on_host(R&& host, Access access, CallSite site = CallSite::here()) {
  const std::span elements(std::forward<R>(host));
  return on_host(elements.data(), elements.size(), access, site);
}

/// Calls `mark_modified` for all elements of `host`, which is a span, a vector or an `Array`.
template <detail::Elements R>
void mark_modified(const R& host, Side side, CallSite site = CallSite::here()) {
  mark_modified(std::ranges::data(host), std::ranges::size(host), side, site);
}

/// Calls `is_current` for all of `elements`, which is a span, a vector or an `Array`.
template <detail::Elements R>
bool is_current(const R& elements, Side side) {
  return is_current(std::ranges::data(elements), std::ranges::size(elements), side);
}

}  // namespace twinmem
