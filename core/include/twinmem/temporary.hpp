// Declares `Temporary`, stream-ordered scratch memory on the device.
#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>
#include <utility>

#include <twinmem/memory_manager.hpp>

namespace twinmem {

namespace detail {
TWINMEM_EXPORT void* allocate_for_stream(std::size_t count, std::size_t element_bytes, std::size_t alignment,
                                         Stream stream, std::string_view label, CallSite site);
}  // namespace detail

/// Owns uninitialised device memory that only one stream uses. The memory is released on that stream, which
/// can reuse it at once. You may therefore destroy the object while its kernels are still queued. The stream
/// must outlive the object.
template <class T>
class Temporary {
  static_assert(std::is_trivially_copyable_v<T>, "no constructor or destructor runs on the device");

 public:
  /// Makes an empty object.
  Temporary() = default;
  /// Allocates `count` elements on the device of `stream`. With no stream, the memory is on the current
  /// device, and any stream may use it. `label` names the block in reports. The call blocks and throws as
  /// `MemoryManager::allocate` does.
  Temporary(std::size_t count, Stream stream, std::string_view label = {}, CallSite site = CallSite::here())
      : data_(static_cast<T*>(
            detail::allocate_for_stream(count, detail::bytes_of<T>(1), alignof(T), stream, label, site))),
        size_(count),
        stream_(stream) {}

  Temporary(Temporary&& other) noexcept { swap(other); }
  Temporary& operator=(Temporary&& other) noexcept {
    Temporary(std::move(other)).swap(*this);
    return *this;
  }
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;

  /// Releases the memory on the stream. The destructor does not block, except that it may wait for the device
  /// inside a CUDA capture of your own.
  ~Temporary() {
    if (data_ != nullptr) MemoryManager::instance().release(data_, stream_);
  }

  /// Returns the device address, or null if the size is zero.
  T* data() const noexcept { return data_; }
  /// Returns the number of elements.
  std::size_t size() const noexcept { return size_; }

  /// Exchanges memory and streams with `other`, without copying any element.
  void swap(Temporary& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(stream_, other.stream_);
  }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
  Stream stream_;
};

}  // namespace twinmem
