// Declares `MemoryManager`, which allocates, finds and syncs blocks.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include <twinmem/error.hpp>
#include <twinmem/export.hpp>
#include <twinmem/stream.hpp>
#include <twinmem/types.hpp>

namespace twinmem {

namespace detail {
class Runtime;

[[noreturn]] TWINMEM_EXPORT void throw_size_overflow(std::size_t count, std::size_t element_bytes);

template <class T>
std::size_t bytes_of(std::size_t count) {
  std::size_t bytes = 0;
  constexpr std::size_t each = sizeof(T);  // NOLINT(bugprone-sizeof-expression): elements may be pointers
  if (__builtin_mul_overflow(count, each, &bytes)) throw_size_overflow(count, each);
  return bytes;
}
}  // namespace detail

/// Manages every block of the process. The class is thread-safe. Its templates count elements, and its other
/// functions count bytes.
///
/// Any address inside a block identifies the block, on either side. A copy that is given a stream is ordered
/// on that stream. A copy with no stream waits for earlier work on the device, and is complete when it
/// returns.
class TWINMEM_EXPORT MemoryManager {
 public:
  /// Returns the process's manager, and starts twinmem if it is not running. Throws `Error` if a setting is
  /// invalid or the backend cannot start.
  static MemoryManager& instance();

  MemoryManager(const MemoryManager&) = delete;
  MemoryManager& operator=(const MemoryManager&) = delete;

  /// Allocates a block of `count` uninitialised elements with the given `options`. Returns its host address,
  /// or its device address if the kind is `Device`. Returns null if `count` is zero.
  ///
  /// The memory is ready for `options.stream`, or for every stream if none is given. The call may wait for
  /// the last use of released memory, rather than grow a pool. Throws `OutOfMemory` if trimming and eviction
  /// cannot make room, and `Error` if the options are invalid or conflict.
  template <class T>
  T* allocate(std::size_t count, const AllocOptions& options = {}, CallSite site = CallSite::here()) {
    return static_cast<T*>(allocate_bytes(detail::bytes_of<T>(count), alignof(T), options, site));
  }

  /// Adds your own array of `bytes` bytes at `host` to the registry, and gives it a mirror. The array must
  /// not move until you release it. It is pinned in place only if `options.kind` is `HostPinned` or `Mapped`.
  /// The kinds `Device`, `Unified` and `HostOnly` register memory of that type with no mirror.
  ///
  /// Throws `InvalidPointer` if the array overlaps a block, and `OutOfMemory` if there is no room for the
  /// mirror.
  void adopt(void* host, std::size_t bytes, const AllocOptions& options = {},
             CallSite site = CallSite::here());

  /// Adds your own arrays at `host` and `device`, of `bytes` bytes each, to the registry as the two sides of
  /// one block. Throws `InvalidPointer` if either array overlaps a block, or if `device` is not device
  /// memory.
  void adopt(void* host, void* device, std::size_t bytes, const AllocOptions& options = {},
             CallSite site = CallSite::here());

  /// Releases the block whose first byte is `ptr`. Your last use of the block must be ordered on `stream`.
  /// With no stream, that use may be on any stream. For an adopted array, the call blocks until you may free
  /// the array. A null pointer is ignored, and any other bad pointer gives a warning.
  void release(const void* ptr, Stream stream = {}) noexcept;

  /// Replaces the block at `ptr` with one of `count` elements, and returns the new address. The new block
  /// keeps the contents of both sides, and which side is current. The call waits for the device. If `ptr` is
  /// null, the call allocates a block with the default options.
  ///
  /// Throws `InvalidPointer` unless `allocate` returned `ptr`, and `OutOfMemory` if there is no room. Throws
  /// `Error` inside a `Graph`, for an adopted block, or while a `DeviceAccess` to the block is alive. After
  /// any failure, the old block is intact.
  template <class T>
  [[nodiscard]] T* resize(T* ptr, std::size_t count, CallSite site = CallSite::here()) {
    static_assert(std::is_trivially_copyable_v<T>, "resize moves elements as bytes");
    return static_cast<T*>(resize_bytes(ptr, detail::bytes_of<T>(count), alignof(T), site));
  }

  /// Copies `bytes` bytes from `host` to their mirror. The call always copies, because twinmem cannot see
  /// writes through raw pointers. Do not change the range until `stream` has finished the copy. The call may
  /// block if the range is pageable. Throws `InvalidPointer` unless the range lies in a block with both
  /// sides.
  void to_device(const void* host, std::size_t bytes, Stream stream = {}, CallSite site = CallSite::here());
  /// Copies `bytes` bytes from the mirror to `host`. Do not touch the range until `stream` has finished the
  /// copy. The call may block if the range is pageable. Throws `InvalidPointer` unless the range lies in a
  /// block with both sides.
  void to_host(const void* host, std::size_t bytes, Stream stream = {}, CallSite site = CallSite::here());

  /// Copies each of `regions` to its mirror, in one batch on `stream`. Throws `InvalidPointer`, and copies
  /// nothing, unless every region lies in a block with both sides.
  void to_device(std::span<const Region> regions, Stream stream = {}, CallSite site = CallSite::here());
  /// Copies each of `regions` from its mirror to the host, in one batch on `stream`. Throws `InvalidPointer`,
  /// and copies nothing, unless every region lies in a block with both sides.
  void to_host(std::span<const Region> regions, Stream stream = {}, CallSite site = CallSite::here());

  /// Copies the part `box` of an array to its mirror, on `stream`. The array starts at `host`, and its
  /// elements have `element_bytes` bytes each. Throws `InvalidPointer` if the part leaves the box's extents
  /// or the block.
  void to_device(const void* host, std::size_t element_bytes, const Box& box, Stream stream = {},
                 CallSite site = CallSite::here());
  /// Copies the part `box` of an array from its mirror to the host, on `stream`. The array starts at `host`,
  /// and its elements have `element_bytes` bytes each. Throws `InvalidPointer` if the part leaves the box's
  /// extents or the block.
  void to_host(const void* host, std::size_t element_bytes, const Box& box, Stream stream = {},
               CallSite site = CallSite::here());

  /// Copies to side `to` those of the `bytes` bytes from `ptr` that are stale there, on `stream`. The call
  /// blocks and throws as `to_device` does. For a block with a mirror, it also throws `Error` during a
  /// capture.
  void prefetch(const void* ptr, std::size_t bytes, Side to, Stream stream = {},
                CallSite site = CallSite::here());

  /// Returns the device address of the byte at `ptr`. Returns null if `ptr` is in no block, if the block has
  /// no device side, if its lazy mirror does not exist yet, or if its mirror is evictable.
  void* device_ptr(const void* ptr) const noexcept;
  /// Returns the host address of the byte at `ptr`. Returns null if `ptr` is in no block, or if the block has
  /// no host side.
  void* host_ptr(const void* ptr) const noexcept;
  /// Returns the block that contains `ptr`, or nothing if there is none.
  std::optional<Block> find(const void* ptr) const noexcept;

  /// Returns the label of the block that contains `ptr`. Throws `InvalidPointer` if there is no such block.
  std::string label(const void* ptr) const;

  /// Returns the name of the backend, which is "cuda", "cpu" or "sim".
  std::string_view backend() const noexcept;

  /// Returns true if the default kind is `Unified` and the backend is not `cpu`.
  bool using_unified_memory() const noexcept;

  /// Returns the number of blocks that the program has allocated or adopted, and has not released.
  std::size_t debug_count() const noexcept;

  /// Returns the totals over all devices and pools.
  Stats stats() const;

  /// Blocks until the last uses of released blocks and of destroyed exchanges have finished, and frees every
  /// slab that is unused.
  void trim();

 private:
  explicit MemoryManager(detail::Runtime& runtime) : runtime_(&runtime) {}
  ~MemoryManager() = default;

  void* allocate_bytes(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                       CallSite site);
  void* resize_bytes(void* ptr, std::size_t bytes, std::size_t type_alignment, CallSite site);

  detail::Runtime* runtime_;
};

}  // namespace twinmem
