// Pooled memory for Thrust. Its CUDA system needs the cuda backend, and its host systems cpu or sim.
#pragma once

#include <thrust/device_malloc_allocator.h>
#include <thrust/device_ptr.h>
#include <thrust/execution_policy.h>

#include <cstddef>
#include <string_view>

#include <twinmem/interop.hpp>
#include <twinmem/memory_manager.hpp>

namespace twinmem {

namespace detail {
inline constexpr bool thrust_on_cuda = THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA;

class ThrustTemporaries {
 public:
  using value_type = char;

  explicit ThrustTemporaries(Stream stream) : stream_(stream) {}

  char* allocate(std::size_t bytes) {
    return static_cast<char*>(
        allocate_for("Thrust", thrust_on_cuda, bytes, {.label = "Thrust temporary", .stream = stream_}));
  }
  void deallocate(char* ptr, std::size_t /*bytes*/) noexcept {
    MemoryManager::instance().release(ptr, stream_);
  }

 private:
  Stream stream_;
};
}  // namespace detail

/// `Device` blocks for `thrust::device_vector`.
template <class T>
class ThrustAllocator : public thrust::device_malloc_allocator<T> {
 public:
  /// What Thrust asks of an allocator.
  template <class U>
  struct rebind {                      // NOLINT(readability-identifier-naming)
    using other = ThrustAllocator<U>;  ///< the same for another type
  };

  /// Its blocks have no label.
  ThrustAllocator() = default;
  /// The label's text must outlive the allocator and its copies.
  explicit ThrustAllocator(std::string_view label) : label_(label) {}
  template <class U>
  ThrustAllocator(const ThrustAllocator<U>& other) : label_(other.label()) {}

  /// Throws `OutOfMemory`, and `Error` if Thrust's system cannot use the backend's device memory.
  thrust::device_ptr<T> allocate(std::size_t count) {
    const AllocOptions options = {.label = label_, .alignment = alignof(T) > 256 ? alignof(T) : 256};
    void* const memory =
        detail::allocate_for("Thrust", detail::thrust_on_cuda, detail::bytes_of<T>(count), options);
    return thrust::device_ptr<T>(static_cast<T*>(memory));
  }
  /// Safe while work on any stream still uses the block.
  void deallocate(thrust::device_ptr<T> ptr, std::size_t /*count*/) noexcept {
    MemoryManager::instance().release(ptr.get());
  }

  /// Of its blocks.
  std::string_view label() const { return label_; }

 private:
  std::string_view label_;
};

/// An execution policy that puts an algorithm on `stream`, with pooled temporary storage, and waits only if
/// the host needs a result. With no stream, it uses CUDA's legacy one. Thrust's host systems run at once,
/// after the stream.
inline auto thrust_policy(Stream stream = {}) {
#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA
  if (stream.native() == nullptr) stream = cudaStreamLegacy;
  return thrust::cuda::par_nosync(detail::ThrustTemporaries(stream)).on(stream.native());
#else
  stream.wait();
  return thrust::device(detail::ThrustTemporaries({}));
#endif
}

}  // namespace twinmem
