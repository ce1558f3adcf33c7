// Tracked access: say what you are about to do with a range, and only its stale bytes move.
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

/// An open device access, untyped. It keeps its block's mirror in place until it ends.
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

/// Covers the work put on its stream while it lives (with no stream, all device work). Later accesses wait
/// for that work where they conflict. Its stream outlives it.
template <class T>
class TWINMEM_HANDLE DeviceAccess {
 public:
  /// For `on_device`.
  DeviceAccess(detail::AccessGuard lease, std::size_t size) : lease_(std::move(lease)), size_(size) {}

  /// The device address, which is for this access's work alone. Null once it has been moved from.
  T* data() const { return static_cast<T*>(lease_.data()); }
  /// In elements.
  std::size_t size() const { return data() == nullptr ? 0 : size_; }

 private:
  detail::AccessGuard lease_;
  std::size_t size_;
};

/// Copies what is stale on the device, and orders the stream behind work that conflicts. With a stream it
/// blocks only for pageable memory or to evict; with none, the range is ready on return. Throws
/// `InvalidPointer` unless the range lies in a block with a device side, `OutOfMemory` if there is no room
/// for its mirror, and `Error` during a capture.
template <class T>
[[nodiscard]] DeviceAccess<T> on_device(T* host, std::size_t count, Access access, Stream stream = {},
                                        CallSite site = CallSite::here()) {
  return {detail::access_device(host, detail::bytes_of<T>(count), detail::allowed<T>(access), stream, site),
          count};
}

/// Waits for device work that conflicts, and copies what is stale on the host. The span holds until the next
/// access that conflicts with it. Throws `InvalidPointer` unless the range lies in a block with a host side.
template <class T>
std::span<T> on_host(T* host, std::size_t count, Access access, CallSite site = CallSite::here()) {
  void* const data = detail::access_host(host, detail::bytes_of<T>(count), detail::allowed<T>(access), site);
  return {static_cast<T*>(data), count};
}

/// Reports a write through a raw pointer. A device write may still be running, on any stream. Throws `Error`,
/// and changes nothing, if the other side has written any of these bytes since they were last synced; an
/// access with `Access::Write` discards such values. Throws `InvalidPointer` unless the range lies in a
/// block.
template <class T>
void mark_modified(T* host, std::size_t count, Side side, CallSite site = CallSite::here()) {
  detail::mark_bytes_modified(host, detail::bytes_of<T>(count), side, site);
}

/// Whether an access on `side` would find nothing stale. It waits for no device work. Throws `InvalidPointer`
/// unless the range lies in a block.
template <class T>
bool is_current(const T* ptr, std::size_t count, Side side) {
  return detail::bytes_are_current(ptr, detail::bytes_of<T>(count), side);
}

template <detail::Elements R>
  requires std::ranges::borrowed_range<R>
[[nodiscard]] auto on_device(R&& host, Access access, Stream stream = {}, CallSite site = CallSite::here()) {
  const std::span elements(std::forward<R>(host));
  return on_device(elements.data(), elements.size(), access, stream, site);
}

template <detail::Elements R>
  requires std::ranges::borrowed_range<R>
auto on_host(R&& host, Access access, CallSite site = CallSite::here()) {
  const std::span elements(std::forward<R>(host));
  return on_host(elements.data(), elements.size(), access, site);
}

template <detail::Elements R>
void mark_modified(const R& host, Side side, CallSite site = CallSite::here()) {
  mark_modified(std::ranges::data(host), std::ranges::size(host), side, site);
}

template <detail::Elements R>
bool is_current(const R& elements, Side side) {
  return is_current(std::ranges::data(elements), std::ranges::size(elements), side);
}

}  // namespace twinmem
