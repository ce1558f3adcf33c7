// Declares the allocators that keep a standard container's elements in a twinmem block, so that the container
// can be synced.
#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <string>
#include <type_traits>

#include <twinmem/memory_manager.hpp>

namespace twinmem {

/// Serves each allocation of a `std::pmr` container with a new block.
class TWINMEM_EXPORT MemoryResource final : public std::pmr::memory_resource {
 public:
  /// Makes a resource whose blocks have the given `options`, and allocates nothing yet. The label is copied,
  /// and the stream is ignored. Throws `Error` if the kind is `Device`, which has no host side.
  explicit MemoryResource(const AllocOptions& options = {}, CallSite site = CallSite::here());

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* ptr, std::size_t bytes, std::size_t alignment) override;
  bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override { return this == &other; }

  std::string label_;
  AllocOptions options_;
  CallSite site_;
};

/// Serves each allocation of a standard container with a new block. Copies of the allocator share its
/// options, and the allocator follows the memory when a container is moved or swapped.
template <class T>
class StdAllocator {
 public:
  ///@{
  /// These are the member types that standard containers require of an allocator.
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;
  // Any `StdAllocator` can release any block.
  using is_always_equal = std::true_type;
  ///@}

  /// Makes an allocator whose blocks have the default options.
  StdAllocator() = default;
  /// Makes an allocator whose blocks have the given `options`. The label is copied, and the stream is
  /// ignored. Throws `Error` if the kind is `Device`.
  explicit StdAllocator(const AllocOptions& options, CallSite site = CallSite::here())
      : resource_(std::make_shared<MemoryResource>(options, site)) {}
  /// Makes an allocator that shares the options of `other`.
  template <class U>
  StdAllocator(const StdAllocator<U>& other) noexcept : resource_(other.resource_) {}

  // The class has no move operations, because an allocator that has been moved from must keep its options.
  StdAllocator(const StdAllocator&) = default;
  StdAllocator& operator=(const StdAllocator&) = default;
  ~StdAllocator() = default;

  /// Returns the host address of a new block of `count` uninitialised elements. The call blocks and throws as
  /// `MemoryManager::allocate` does.
  T* allocate(std::size_t count) {
    if (!resource_) return MemoryManager::instance().allocate<T>(count, {}, {});
    return static_cast<T*>(resource_->allocate(detail::bytes_of<T>(count), alignof(T)));
  }
  /// Releases the block at `ptr`. Work on any stream may still be using the block.
  void deallocate(T* ptr, std::size_t /*count*/) noexcept { MemoryManager::instance().release(ptr); }

  template <class U>
  bool operator==(const StdAllocator<U>& /*other*/) const noexcept {
    return true;
  }

 private:
  template <class>
  friend class StdAllocator;

  std::shared_ptr<MemoryResource> resource_;
};

}  // namespace twinmem
