// Declares `Adoption`, which gives an array of your own a device mirror.
#pragma once

#include <cstddef>
#include <ranges>
#include <type_traits>
#include <utility>

#include <twinmem/memory_manager.hpp>
#include <twinmem/typed.hpp>

namespace twinmem {

/// Keeps an array that you own in the registry, with a mirror, for as long as this object lives. The array
/// must outlive this object, and must not move.
class TWINMEM_HANDLE Adoption {
 public:
  /// Makes an empty object, which holds no array.
  Adoption() = default;

  /// Adopts the `count` elements at `host`. `options` has the meaning that `MemoryManager::adopt` gives it.
  /// Throws `InvalidPointer` if the array overlaps a block, and `OutOfMemory` if there is no room for the
  /// mirror.
  template <class T>
  Adoption(T* host, std::size_t count, const AllocOptions& options = {}, CallSite site = CallSite::here())
      : host_(count == 0 ? nullptr : host) {
    static_assert(!std::is_const_v<T>, "to_host writes an adopted array, so it cannot be const");
    MemoryManager::instance().adopt(host, detail::bytes_of<T>(count), options, site);
  }

  /// Adopts the `count` elements at `host`, and uses your own array at `device` as their mirror. Throws
  /// `InvalidPointer` if either array overlaps a block, or if `device` is not device memory.
  template <class T>
  Adoption(T* host, T* device, std::size_t count, const AllocOptions& options = {},
           CallSite site = CallSite::here())
      : host_(count == 0 ? nullptr : host) {
    MemoryManager::instance().adopt(host, device, detail::bytes_of<T>(count), options, site);
  }

  /// Adopts all elements of `host`, which is a vector, an array or a span.
  template <detail::Elements R>
  explicit Adoption(R& host, const AllocOptions& options = {}, CallSite site = CallSite::here())
      : Adoption(std::ranges::data(host), std::ranges::size(host), options, site) {}

  Adoption(Adoption&& other) noexcept : host_(std::exchange(other.host_, nullptr)) {}
  Adoption& operator=(Adoption&& other) noexcept {
    Adoption taken(std::move(other));
    std::swap(host_, taken.host_);
    return *this;
  }
  Adoption(const Adoption&) = delete;
  Adoption& operator=(const Adoption&) = delete;

  /// Calls `reset` with no stream.
  ~Adoption() { reset(); }

  /// Frees the mirror without copying it back, and blocks until you may free the array. Your last use of the
  /// mirror must be ordered on `last_use`. With no stream, that use may be on any stream.
  void reset(Stream last_use = {}) noexcept {
    if (host_ != nullptr) MemoryManager::instance().release(std::exchange(host_, nullptr), last_use);
  }

 private:
  const void* host_ = nullptr;
};

}  // namespace twinmem
