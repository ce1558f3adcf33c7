// Declares an allocator and an execution policy that give Thrust pooled memory. Thrust's CUDA system needs
// the `cuda` backend, and its host systems need `cpu` or `sim`.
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

/// Allocates the elements of a `thrust::device_vector` as `Device` blocks.
template <class T>
class ThrustAllocator : public thrust::device_malloc_allocator<T> {
 public:
  /// Tells Thrust which allocator to use for elements of type `U`.
  template <class U>
  struct rebind {                      // NOLINT(readability-identifier-naming)
    using other = ThrustAllocator<U>;  ///< `other` allocates elements of type `U`.
  };

  /// Makes an allocator whose blocks have no label.
  ThrustAllocator() = default;
  /// Makes an allocator whose blocks have `label`. The text must outlive the allocator and its copies.
  explicit ThrustAllocator(std::string_view label) : label_(label) {}
  /// Makes an allocator with the label of `other`.
  template <class U>
  ThrustAllocator(const ThrustAllocator<U>& other) : label_(other.label()) {}

  /// Returns a new block of `count` uninitialised elements. Throws `OutOfMemory` if there is no room, and
  /// `Error` if Thrust's device system cannot use the backend's device memory.
  thrust::device_ptr<T> allocate(std::size_t count) {
    const AllocOptions options = {.label = label_, .alignment = alignof(T) > 256 ? alignof(T) : 256};
    void* const memory =
        detail::allocate_for("Thrust", detail::thrust_on_cuda, detail::bytes_of<T>(count), options);
    return thrust::device_ptr<T>(static_cast<T*>(memory));
  }
  /// Releases the block at `ptr`. Work on any stream may still be using the block.
  void deallocate(thrust::device_ptr<T> ptr, std::size_t /*count*/) noexcept {
    MemoryManager::instance().release(ptr.get());
  }

  /// Returns the label that the allocator gives its blocks.
  std::string_view label() const { return label_; }

 private:
  std::string_view label_;
};

/// Returns an execution policy that runs an algorithm on `stream`, with temporary storage from the pools. The
/// algorithm blocks only if the host needs its result. With no stream, the policy uses CUDA's legacy default
/// stream. With one of Thrust's host systems, this call waits for the stream, and the algorithm then runs on
/// the host.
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
