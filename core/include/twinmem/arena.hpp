#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <twinmem/array.hpp>

namespace twinmem {

/// A way to allocate from an `Arena`, which outlives it. Pass it to kernels by value.
class ArenaRef;

namespace detail {
struct ArenaCommand;

/// It lies in the arena's own memory.
struct ArenaState {
  unsigned long long used;  // the type that CUDA's atomics take
  unsigned long long high_water;
  unsigned exhausted;
};

/// Has a kernel make the request, for a host that cannot reach the counter.
TWINMEM_EXPORT void* take_through_device(const ArenaRef& arena, std::size_t bytes, std::size_t alignment);
}  // namespace detail

/// Pass it to kernels by value.
class ArenaRef {
 public:
  /// Uninitialised memory, or null if there is no room or `count` is zero. A request uses its size rounded up
  /// to 8 bytes, and as many more as its alignment is above 8.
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
  /// Millions of threads can overshoot by this much at once, and the counter does not wrap.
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

/// Memory that kernels and host threads allocate from, and that is freed all at once.
class TWINMEM_EXPORT Arena {
 public:
  /// The kind is `Device` by default, where each request from a host thread costs a launch on a GPU. In a
  /// `Mapped` or `Unified` arena it does not, but the host must not allocate while a kernel does. Throws
  /// `OutOfMemory`.
  explicit Arena(std::size_t bytes, const AllocOptions& options = {}, CallSite site = CallSite::here());

  /// For kernels and host threads to allocate with.
  ArenaRef ref() const;
  /// In bytes.
  std::size_t capacity() const { return memory_.empty() ? 0 : memory_.size() - ArenaRef::state_room; }

  /// Whether a request has failed since the last reset. Waits for the stream; with none, for the device.
  bool exhausted(Stream stream = {}) const;
  /// The most bytes that were ever in use. Waits for the stream; with none, for the device.
  std::size_t high_water(Stream stream = {}) const;

  /// Frees everything and clears `exhausted`, in stream order.
  void reset(Stream stream = {});

 private:
  detail::ArenaState read(Stream stream) const;

  Array<std::byte> memory_;
  bool host_reaches_ = true;
};

}  // namespace twinmem
