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

/// The process's registry of blocks. Thread-safe. Sizes are bytes, except in the templates.
///
/// Any address inside a block names it, on either side. A call with no stream waits for earlier work on the
/// device and is complete on return; with a stream, it is ordered on that stream.
class TWINMEM_EXPORT MemoryManager {
 public:
  /// It starts twinmem if need be, and throws `Error` if the settings or the backend do not allow that.
  static MemoryManager& instance();

  MemoryManager(const MemoryManager&) = delete;
  MemoryManager& operator=(const MemoryManager&) = delete;

  /// Uninitialised memory: the host address, or the device address of a `Device` block. Null for zero
  /// elements. It is ready for the options' stream, or with none for any, and may wait for released memory
  /// instead of growing a pool. Throws `OutOfMemory` once trimming and eviction have failed, and `Error` for
  /// options that do not go together.
  template <class T>
  T* allocate(std::size_t count, const AllocOptions& options = {}, CallSite site = CallSite::here()) {
    return static_cast<T*>(allocate_bytes(detail::bytes_of<T>(count), alignof(T), options, site));
  }

  /// Gives memory that you own a mirror. It is pinned in place only if the kind says `HostPinned` or
  /// `Mapped`. It stays in place until its release. Throws `InvalidPointer` if it overlaps a block, and
  /// `OutOfMemory`.
  void adopt(void* host, std::size_t bytes, const AllocOptions& options = {},
             CallSite site = CallSite::here());

  /// Pairs two arrays that you own. Throws `InvalidPointer` if either overlaps a block.
  void adopt(void* host, void* device, std::size_t bytes, const AllocOptions& options = {},
             CallSite site = CallSite::here());

  /// Takes a block's first byte. The caller's last use is ordered on `stream`, or with none may be on any.
  /// Adopted memory is left to its owner, who may free it on return. A bad pointer gets a warning.
  void release(const void* ptr, Stream stream = {}) noexcept;

  /// Moves a block to a new one of `count` elements, keeping both sides' contents and which is current.
  /// Waits for the device. If it fails, the old block is intact.
  template <class T>
  [[nodiscard]] T* resize(T* ptr, std::size_t count, CallSite site = CallSite::here()) {
    static_assert(std::is_trivially_copyable_v<T>, "resize moves elements as bytes");
    return static_cast<T*>(resize_bytes(ptr, detail::bytes_of<T>(count), alignof(T), site));
  }

  /// Copies the range to its mirror. It always copies, since writes through raw pointers cannot be seen.
  /// Leave the range alone until the stream has passed it; a pageable one may block. Throws `InvalidPointer`
  /// unless it lies in a block with both sides.
  void to_device(const void* host, std::size_t bytes, Stream stream = {}, CallSite site = CallSite::here());
  /// As `to_device`, in the other direction.
  void to_host(const void* host, std::size_t bytes, Stream stream = {}, CallSite site = CallSite::here());

  /// Many ranges at once. If one is invalid, nothing is copied.
  void to_device(std::span<const Region> regions, Stream stream = {}, CallSite site = CallSite::here());
  /// As the `to_device` of many ranges.
  void to_host(std::span<const Region> regions, Stream stream = {}, CallSite site = CallSite::here());

  /// A box of the array that starts at `host`.
  void to_device(const void* host, std::size_t element_bytes, const Box& box, Stream stream = {},
                 CallSite site = CallSite::here());
  /// As the `to_device` of a box.
  void to_host(const void* host, std::size_t element_bytes, const Box& box, Stream stream = {},
               CallSite site = CallSite::here());

  /// Copies only the bytes that are stale on side `to`. It blocks and throws as `to_device` does.
  void prefetch(const void* ptr, std::size_t bytes, Side to, Stream stream = {},
                CallSite site = CallSite::here());

  /// The same byte on the device. Null if `ptr` is unknown or its block has no such side now.
  void* device_ptr(const void* ptr) const noexcept;
  /// The same byte on the host. Null if `ptr` is unknown or its block has no such side.
  void* host_ptr(const void* ptr) const noexcept;
  /// The block that holds `ptr`, if any.
  std::optional<Block> find(const void* ptr) const noexcept;

  /// Its block's label. Throws `InvalidPointer` if `ptr` is unknown.
  std::string label(const void* ptr) const;

  /// "cuda", "cpu" or "sim".
  std::string_view backend() const noexcept;

  /// Whether the default kind is `Unified`, on a device backend.
  bool using_unified_memory() const noexcept;

  /// The number of the user's live blocks.
  std::size_t debug_count() const noexcept;

  /// Over all devices and pools.
  Stats stats() const;

  /// Waits for the last uses of released blocks and of destroyed exchanges, and gives unused pool memory
  /// back.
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
