// Declares `Arena`, a bump allocator that kernels and host threads can allocate from.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <twinmem/array.hpp>

namespace twinmem {

class ArenaRef;

namespace detail {
struct ArenaCommand;

/// Holds an arena's counters, at the start of the arena's own memory.
struct ArenaState {
  // CUDA's atomic functions take this type.
  unsigned long long used;
  unsigned long long high_water;
  unsigned exhausted;
};

/// Allocates from `arena` by launching a kernel, for a host that cannot address the arena's counters.
TWINMEM_EXPORT void* take_through_device(const ArenaRef& arena, std::size_t bytes, std::size_t alignment);
}  // namespace detail

/// Refers to an `Arena`, and allocates from it. Pass it to kernels by value. The arena must outlive it.
class ArenaRef {
 public:
  /// Returns `count` uninitialised elements, or null if `count` is zero or the arena has no room. A request
  /// uses its size rounded up to 8 bytes, plus `alignof(T) - 8` bytes if that is positive. On a GPU, a host
  /// thread that allocates from a `Device` arena launches a kernel and waits for it.
  template <class T>
  TWINMEM_PORTABLE T* allocate(std::size_t count) const {
    if (count == 0 || state_ == nullptr) return nullptr;
    const std::size_t bytes = count <= most_bytes / sizeof(T) ? count * sizeof(T) : most_bytes + 1;
    return static_cast<T*>(take(bytes, alignof(T)));
  }

 private:
  friend class Arena;
  friend struct detail::ArenaCommand;
  friend void* detail::take_through_device(const ArenaRef&, std::size_t, std::size_t);

  static constexpr std::size_t granule = 8;
  static constexpr std::size_t state_room = 256;
  /// An arena has at most this size, so that millions of failing requests at once cannot wrap the counter.
  static constexpr std::size_t most_bytes = std::size_t{1} << 40U;

  TWINMEM_PORTABLE static std::size_t rounded(std::size_t bytes, std::size_t unit) {
    return (bytes + unit - 1) & ~(unit - 1);
  }

  TWINMEM_PORTABLE void* take(std::size_t bytes, std::size_t alignment) const {
    const std::size_t needed = bytes + (alignment > granule ? alignment - granule : 0);
    const unsigned long long step = rounded(needed, granule);
    unsigned long long offset = 0;
#ifdef __CUDA_ARCH__
    if (needed <= capacity_) offset = atomicAdd(&state_->used, step);
    if (offset + needed > capacity_) {
      // Every request fails while the counter is past the end, so the one that took it there can put it back.
      const unsigned long long end = rounded(capacity_, granule);
      if (needed <= capacity_ && offset < end) atomicExch(&state_->used, offset);
      if (offset > end) atomicMin(&state_->used, end + granule);
      state_->exhausted = 1;
      return nullptr;
    }
#else
    if (!host_reaches_) return detail::take_through_device(*this, bytes, alignment);
    const std::atomic_ref used(state_->used);
    offset = used.load(std::memory_order_relaxed);
    do {
      if (offset + needed > capacity_) {
        std::atomic_ref(state_->exhausted).store(1, std::memory_order_relaxed);
        return nullptr;
      }
    } while (!used.compare_exchange_weak(offset, offset + step, std::memory_order_relaxed));
#endif
    char* const first = reinterpret_cast<char*>(state_) + state_room + offset;
    if (alignment <= granule) return first;
    return first + ((0 - reinterpret_cast<std::uintptr_t>(first)) & (alignment - 1));
  }

  detail::ArenaState* state_ = nullptr;
  std::size_t capacity_ = 0;
  bool host_reaches_ = true;
};

/// Owns memory that kernels and host threads allocate from, and that is freed all at once.
class TWINMEM_EXPORT Arena {
 public:
  /// Makes an arena with a capacity of `bytes`, and blocks until it is ready for any stream. The kind in
  /// `options` is `Device`, which is the default, `Mapped` or `Unified`. The host allocates from the last two
  /// without a launch, but must not do so while a kernel does.
  ///
  /// Throws `OutOfMemory` if there is no room, and `Error` for another kind or inside a `Graph`.
  explicit Arena(std::size_t bytes, const AllocOptions& options = {}, CallSite site = CallSite::here());

  /// Returns the handle through which kernels and host threads allocate.
  ArenaRef ref() const;
  /// Returns the capacity in bytes.
  std::size_t capacity() const { return memory_.empty() ? 0 : memory_.size() - ArenaRef::state_room; }

  /// Returns true if a request has failed since the last reset. The call waits for `stream`, or for the
  /// device if there is no stream.
  bool exhausted(Stream stream = {}) const;
  /// Returns the largest number of bytes that have been in use at once. The call waits for `stream`, or for
  /// the device if there is no stream.
  std::size_t high_water(Stream stream = {}) const;

  /// Frees every allocation and clears `exhausted`, in the order of `stream`. With no stream, the call waits
  /// for the device. Throws `Error` during a capture.
  void reset(Stream stream = {});

 private:
  detail::ArenaState read(Stream stream) const;

  Array<std::byte> memory_;
  bool host_reaches_ = true;
};

}  // namespace twinmem
