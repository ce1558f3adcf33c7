// Declares `Array`, which owns one block.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include <twinmem/memory_manager.hpp>
#include <twinmem/typed.hpp>

namespace twinmem {

/// Owns one block of uninitialised elements. Iteration and indexing use `data()`, so the host must not use
/// them if the kind is `Device`.
template <class T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>, "elements are moved between sides as bytes");

 public:
  /// Makes an empty array, without starting twinmem.
  Array() = default;
  /// Allocates `count` uninitialised elements with the given `options`. The call blocks and throws as
  /// `MemoryManager::allocate` does.
  explicit Array(std::size_t count, const AllocOptions& options = {}, CallSite site = CallSite::here())
      : label_(options.label),
        options_(without_borrowed_parts(options)),
        data_(MemoryManager::instance().allocate<T>(count, options, site)),
        size_(count) {}

  Array(Array&& other) noexcept { swap(other); }
  Array& operator=(Array&& other) noexcept {
    Array(std::move(other)).swap(*this);
    return *this;
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;

  /// Releases the block. Work on any stream may still be using it.
  ~Array() { reset(); }

  /// Releases the block, and leaves the array empty. If you pass `last_use`, your last use of the block must
  /// be ordered on that stream, which can then reuse the device memory at once.
  void reset(Stream last_use = {}) noexcept {
    if (data_ != nullptr) MemoryManager::instance().release(std::exchange(data_, nullptr), last_use);
    size_ = 0;
  }

  /// Changes the size to `count` elements. The array keeps its options, the contents of both sides and which
  /// side is current, but its addresses change. The call waits for the device.
  ///
  /// Throws `OutOfMemory` if there is no room, and `Error` inside a `Graph` or while a `DeviceAccess` to the
  /// array is alive. The array is then unchanged.
  void resize(std::size_t count, CallSite site = CallSite::here()) {
    AllocOptions options = options_;
    options.label = label_;
    MemoryManager& manager = MemoryManager::instance();
    data_ = data_ == nullptr ? manager.allocate<T>(count, options, site) : manager.resize(data_, count, site);
    size_ = count;
  }

  /// Returns the number of elements.
  std::size_t size() const noexcept { return size_; }
  /// Returns true if the array has no elements, and therefore no block.
  bool empty() const noexcept { return size_ == 0; }

  /// Returns the host address, or the device address if the kind is `Device`. Returns null if the array is
  /// empty.
  T* data() noexcept { return data_; }
  const T* data() const noexcept { return data_; }
  /// Returns the device address, and copies nothing. Returns null if the array has no device side, if its
  /// lazy mirror does not exist yet, or if its mirror is evictable.
  T* device_data() noexcept { return device_ptr(data()); }
  const T* device_data() const noexcept { return device_ptr(data()); }

  ///@{
  /// Gives access to the elements at `data()`. These functions neither sync nor check bounds.
  T* begin() noexcept { return data_; }
  const T* begin() const noexcept { return data_; }
  T* end() noexcept { return data_ + size_; }
  const T* end() const noexcept { return data_ + size_; }
  T& operator[](std::size_t index) noexcept { return data_[index]; }
  const T& operator[](std::size_t index) const noexcept { return data_[index]; }
  ///@}

  /// Copies all elements to the device on `stream`. The call blocks and throws as `twinmem::to_device` does.
  void to_device(Stream stream = {}, CallSite site = CallSite::here()) const {
    twinmem::to_device(data(), size_, stream, site);
  }
  /// Copies all elements to the host on `stream`. The call blocks and throws as `twinmem::to_host` does.
  void to_host(Stream stream = {}, CallSite site = CallSite::here()) {
    twinmem::to_host(data(), size_, stream, site);
  }
  /// Copies the elements that are stale on side `to`, on `stream`. The call blocks and throws as
  /// `twinmem::prefetch` does.
  void prefetch(Side to, Stream stream = {}, CallSite site = CallSite::here()) const {
    twinmem::prefetch(data(), size_, to, stream, site);
  }

  /// Exchanges blocks with `other`, without copying any element.
  void swap(Array& other) noexcept {
    label_.swap(other.label_);
    std::swap(options_, other.options_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

 private:
  static AllocOptions without_borrowed_parts(AllocOptions options) {
    options.label = {};
    options.stream = {};
    return options;
  }

  std::string label_;
  AllocOptions options_;
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace twinmem
