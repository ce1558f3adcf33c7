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
class Tenant;
class Blocks;
}  // namespace detail

/// Memory on one side at a time. Implementations are thread-safe.
class TWINMEM_EXPORT Allocator {
 public:
  static constexpr std::size_t alignment = 256;  ///< of all that `allocate` gives

  /// For a class of your own, which can then be a pool's upstream.
  Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  virtual ~Allocator();

  /// On the current device, or the host. Null for zero bytes; throws `std::bad_alloc` if there is no room.
  virtual void* allocate(Side side, std::size_t bytes) = 0;
  /// Work on any stream may still be using the memory.
  virtual void release(Side side, void* ptr) noexcept = 0;

  /// An array with aligned rows, from `allocate`. Release its `data`.
  template <class T>
  Pitched<T> allocate_pitched(Side side, const Axes<1>& extents) {
    static_assert(alignof(T) <= alignment);
    Pitched<T> array = detail::pitched_shape<T>(extents, alignment);
    array.data = static_cast<T*>(allocate(side, array.bytes()));
    return array;
  }
};

/// Outside the pools and the registry, for memory that other code will own: `std::free` takes the host's, and
/// `cudaFree` the device's.
class TWINMEM_EXPORT PlainAllocator final : public Allocator {
 public:
  void* allocate(Side side, std::size_t bytes) override;
  void release(Side side, void* ptr) noexcept override;
};

/// Pinned host memory and device memory, from the shared pools. A host block gets a mirror if it is synced.
class TWINMEM_EXPORT PinnedAllocator final : public Allocator {
 public:
  void* allocate(Side side, std::size_t bytes) override;
  void release(Side side, void* ptr) noexcept override;
};

/// For a `PoolAllocator`.
struct PoolOptions {
  std::string_view label = {};  ///< its name, copied; also for what its `allocate` returns
  /// For each type of memory, and each device. The process's own budgets apply as well.
  std::optional<Budget> budget = {};
  /// Where its slabs come from, managed ones aside; by default the driver. Pageable host memory is pinned in
  /// place where that is needed. It may not return memory that is in the registry.
  std::shared_ptr<Allocator> upstream = {};
};

/// What a pool holds of one type of memory.
struct PoolUsage {
  std::size_t reserved_bytes = 0;      ///< taken from the driver or the upstream
  std::size_t free_bytes = 0;          ///< some may be waiting for a stream
  std::size_t largest_free_bytes = 0;  ///< in one piece
  std::size_t blocks = 0;              ///< in use or free
  std::size_t free_blocks = 0;         ///< pieces that are free
};

/// Pools of its own, with sides as `PinnedAllocator`'s. For any other kind, name it in `AllocOptions::pool`.
/// When it ends it gives its memory back; blocks that are still live are reported, and stay usable.
class TWINMEM_EXPORT PoolAllocator final : public Allocator {
 public:
  /// It reserves nothing yet.
  explicit PoolAllocator(const PoolOptions& options = {});
  PoolAllocator(const PoolAllocator&) = delete;
  PoolAllocator& operator=(const PoolAllocator&) = delete;
  ~PoolAllocator() override;

  void* allocate(Side side, std::size_t bytes) override;
  void release(Side side, void* ptr) noexcept override;

  /// The options' label.
  const std::string& label() const;
  /// Over all devices. On `cpu`, all memory is pageable.
  PoolUsage usage(MemoryType type) const;
  /// Waits for the last uses of its released blocks, and gives its unused memory back.
  void trim();

 private:
  friend class detail::Blocks;

  detail::Tenant* pools_;
};

}  // namespace twinmem
