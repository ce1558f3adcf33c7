#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include <twinmem/memory_manager.hpp>
#include <twinmem/typed.hpp>

namespace twinmem {

/// Owns one block of uninitialised elements. As a range it is the address that `allocate` returned, which
/// for the `Device` kind cannot be read on the host.
template <class T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>, "elements are moved between sides as bytes");

 public:
  /// It is empty, and does not start twinmem.
  Array() = default;
  /// As `MemoryManager::allocate`.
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

  /// Safe while work on any stream still uses the array.
  ~Array() { reset(); }

  /// Releases the block now. Naming the stream of its last use lets that stream reuse it at once.
  void reset(Stream last_use = {}) noexcept {
    if (data_ != nullptr) MemoryManager::instance().release(std::exchange(data_, nullptr), last_use);
    size_ = 0;
  }

  /// Keeps the contents, the options and which side is current. Addresses change. It waits for the device. If
  /// it throws `OutOfMemory`, the array is as it was.
  void resize(std::size_t count, CallSite site = CallSite::here()) {
    AllocOptions options = options_;
    options.label = label_;
    MemoryManager& manager = MemoryManager::instance();
    data_ = data_ == nullptr ? manager.allocate<T>(count, options, site) : manager.resize(data_, count, site);
    size_ = count;
  }

  /// In elements.
  std::size_t size() const noexcept { return size_; }
  /// An empty array has no block.
  bool empty() const noexcept { return size_ == 0; }

  /// The host address, or the device address of a `Device` block. Null if it is empty.
  T* data() noexcept { return data_; }
  const T* data() const noexcept { return data_; }
  /// Null if it has no device side now. It copies nothing.
  T* device_data() noexcept { return device_ptr(data()); }
  const T* device_data() const noexcept { return device_ptr(data()); }

  ///@{
  /// The elements at `data()`, with no sync and no check of bounds.
  T* begin() noexcept { return data_; }
  const T* begin() const noexcept { return data_; }
  T* end() noexcept { return data_ + size_; }
  const T* end() const noexcept { return data_ + size_; }
  T& operator[](std::size_t index) noexcept { return data_[index]; }
  const T& operator[](std::size_t index) const noexcept { return data_[index]; }
  ///@}

  /// `twinmem::to_device` of all elements.
  void to_device(Stream stream = {}, CallSite site = CallSite::here()) const {
    twinmem::to_device(data(), size_, stream, site);
  }
  /// `twinmem::to_host` of all elements.
  void to_host(Stream stream = {}, CallSite site = CallSite::here()) {
    twinmem::to_host(data(), size_, stream, site);
  }
  /// `twinmem::prefetch` of all elements.
  void prefetch(Side to, Stream stream = {}, CallSite site = CallSite::here()) const {
    twinmem::prefetch(data(), size_, to, stream, site);
  }

  /// No element moves.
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
