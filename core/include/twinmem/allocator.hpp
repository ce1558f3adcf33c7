// Declares the allocator objects, which return memory on one side, and the named pools.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <twinmem/config.hpp>
#include <twinmem/pitched.hpp>

namespace twinmem {

namespace detail {
class PoolSet;
}  // namespace detail

/// Allocates memory on the host or on the device. Implementations must be thread-safe.
class TWINMEM_EXPORT Allocator {
 public:
  /// Every address that `allocate` returns is a multiple of this many bytes.
  static constexpr std::size_t alignment = 256;

  /// Lets you derive an allocator of your own, which can then be the upstream of a pool.
  Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  virtual ~Allocator();

  /// Returns `bytes` of uninitialised memory on the host or on the current device, as `side` says. Returns
  /// null for zero bytes. Throws `std::bad_alloc` if there is no room.
  virtual void* allocate(Side side, std::size_t bytes) = 0;
  /// Frees `ptr`, which `allocate` returned for the same `side`. Work on any stream may still be using the
  /// memory.
  virtual void release(Side side, void* ptr) noexcept = 0;

  /// Allocates an array of `extents` elements on `side`, with axis 0 fastest and each row aligned to
  /// `alignment`. Free it by passing its `data` to `release`. Throws `std::bad_alloc` if there is no room, or
  /// if the size overflows.
  template <class T>
  Pitched<T> allocate_pitched(Side side, const Axes<1>& extents) {
    static_assert(alignof(T) <= alignment);
    Pitched<T> array = detail::pitched_shape<T>(extents, alignment);
    array.data = static_cast<T*>(allocate(side, array.bytes()));
    return array;
  }
};

/// Allocates outside the pools and the registry, for memory that other code will own. `std::free` can free
/// its host memory, and `cudaFree` its device memory. Its `release` waits for the device.
class TWINMEM_EXPORT PlainAllocator final : public Allocator {
 public:
  void* allocate(Side side, std::size_t bytes) override;
  void release(Side side, void* ptr) noexcept override;
};

/// Allocates pinned host memory and device memory from the shared pools. A host block gets a mirror when it
/// is first used on the device.
class TWINMEM_EXPORT PinnedAllocator final : public Allocator {
 public:
  void* allocate(Side side, std::size_t bytes) override;
  void release(Side side, void* ptr) noexcept override;
};

/// Holds the options of a `PoolAllocator`.
struct PoolOptions {
  /// `label` names the pool, and the blocks that `PoolAllocator::allocate` returns. The text is copied.
  std::string_view label = {};
  /// `budget` limits each type of memory on each device separately. The budgets of the process also apply.
  std::optional<Budget> budget = {};
  /// `upstream` supplies the pool's slabs in place of the driver, except for managed memory. twinmem pins its
  /// pageable host memory in place where pinned memory is needed. It must not return memory that lies in a
  /// block.
  std::shared_ptr<Allocator> upstream = {};
};

/// Describes how much of one type of memory a pool holds.
struct PoolUsage {
  /// The pool has taken this many bytes from the driver or from its upstream.
  std::size_t reserved_bytes = 0;
  /// This many bytes are free, including those that cannot be reused until a stream has finished with them.
  std::size_t free_bytes = 0;
  /// The largest contiguous free range has this many bytes.
  std::size_t largest_free_bytes = 0;
  /// The pool's memory is divided into this many ranges, in use or free.
  std::size_t blocks = 0;
  /// This many of the ranges are free.
  std::size_t free_blocks = 0;
};

/// Owns a set of pools, separate from the shared ones. `allocate` returns pinned host memory or device
/// memory. To take a block of any other kind from these pools, set `AllocOptions::pool`.
class TWINMEM_EXPORT PoolAllocator final : public Allocator {
 public:
  /// Makes pools with the given `options`, and reserves no memory yet.
  explicit PoolAllocator(const PoolOptions& options = {});
  PoolAllocator(const PoolAllocator&) = delete;
  PoolAllocator& operator=(const PoolAllocator&) = delete;
  /// Frees the pools' memory. Blocks that are still live are named in a warning, and stay usable.
  ~PoolAllocator() override;

  void* allocate(Side side, std::size_t bytes) override;
  void release(Side side, void* ptr) noexcept override;

  /// Returns the label that the options gave.
  const std::string& label() const;
  /// Returns how much memory of the given `type` the pools hold, summed over all devices. On the `cpu`
  /// backend, all memory is `Pageable`.
  PoolUsage usage(MemoryType type) const;
  /// Blocks until the last uses of released blocks have finished, and frees every slab that is unused.
  void trim();

 private:
  detail::PoolSet* pools_;
};

}  // namespace twinmem
