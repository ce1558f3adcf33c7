// Standard containers on twinmem's blocks, which can be synced as any other.
#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <string>
#include <type_traits>

#include <twinmem/memory_manager.hpp>

namespace twinmem {

/// Each allocation is a block with these options. The kind has a host side, and the stream is not used.
class TWINMEM_EXPORT MemoryResource final : public std::pmr::memory_resource {
 public:
  /// It copies the label, and allocates nothing yet.
  explicit MemoryResource(const AllocOptions& options = {}, CallSite site = CallSite::here());

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* ptr, std::size_t bytes, std::size_t alignment) override;
  bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override { return this == &other; }

  std::string label_;
  AllocOptions options_;
  CallSite site_;
};

/// As `MemoryResource`, by value. It stays with its memory when a container is moved or swapped.
template <class T>
class StdAllocator {
 public:
  ///@{
  /// What the standard's containers ask of an allocator.
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;
  using is_always_equal = std::true_type;  // any of them can release any block
  ///@}

  /// With the default options. Copies share the options of their original.
  StdAllocator() = default;
  explicit StdAllocator(const AllocOptions& options, CallSite site = CallSite::here())
      : resource_(std::make_shared<MemoryResource>(options, site)) {}
  template <class U>
  StdAllocator(const StdAllocator<U>& other) noexcept : resource_(other.resource_) {}

  // Moving would leave it without its options.
  StdAllocator(const StdAllocator&) = default;
  StdAllocator& operator=(const StdAllocator&) = default;
  ~StdAllocator() = default;

  /// As `MemoryManager::allocate`.
  T* allocate(std::size_t count) {
    if (!resource_) return MemoryManager::instance().allocate<T>(count, {}, {});
    return static_cast<T*>(resource_->allocate(detail::bytes_of<T>(count), alignof(T)));
  }
  /// Safe while work on any stream still uses the block.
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
