#pragma once

#include <cstddef>
#include <ranges>
#include <type_traits>
#include <utility>

#include <twinmem/memory_manager.hpp>
#include <twinmem/typed.hpp>

namespace twinmem {

/// Mirrors an array that you own for as long as it lives. The array must outlive it and stay in place.
class TWINMEM_HANDLE Adoption {
 public:
  /// It holds nothing.
  Adoption() = default;

  /// As `MemoryManager::adopt`, in elements.
  template <class T>
  Adoption(T* host, std::size_t count, const AllocOptions& options = {}, CallSite site = CallSite::here())
      : host_(count == 0 ? nullptr : host) {
    static_assert(!std::is_const_v<T>, "to_host writes an adopted array, so it cannot be const");
    MemoryManager::instance().adopt(host, detail::bytes_of<T>(count), options, site);
  }

  /// Pairs `host` with a device array that you own too.
  template <class T>
  Adoption(T* host, T* device, std::size_t count, const AllocOptions& options = {},
           CallSite site = CallSite::here())
      : host_(count == 0 ? nullptr : host) {
    MemoryManager::instance().adopt(host, device, detail::bytes_of<T>(count), options, site);
  }

  /// For a vector, an array or a span.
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

  ~Adoption() { reset(); }

  /// Frees the mirror without copying it back, and returns when the array may be freed.
  void reset(Stream last_use = {}) noexcept {
    if (host_ != nullptr) MemoryManager::instance().release(std::exchange(host_, nullptr), last_use);
  }

 private:
  const void* host_ = nullptr;
};

}  // namespace twinmem
