#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include <twinmem/memory_manager.hpp>

namespace twinmem {

/// What becomes of the blocks that a `Scope` still owns when it ends.
enum class Leftovers : std::uint8_t {
  Release,
  Report  ///< a warning names them, and they stay live
};

/// For a `Scope`.
struct ScopeOptions {
  std::string_view label = {};               ///< copied; also for its blocks that are given none
  Leftovers leftovers = Leftovers::Release;  ///< what its end does
};

/// Owns the blocks of one solver or module. Thread-safe.
class TWINMEM_EXPORT Scope {
 public:
  /// With the default options.
  Scope();
  /// It owns nothing yet.
  explicit Scope(const ScopeOptions& options);
  Scope(Scope&& other) noexcept;
  Scope& operator=(Scope&& other) noexcept;
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

  /// As `MemoryManager::allocate`, and the scope owns the block.
  template <class T>
  T* allocate(std::size_t count, const AllocOptions& options = {}, CallSite site = CallSite::here()) {
    return static_cast<T*>(allocate_bytes(detail::bytes_of<T>(count), alignof(T), options, site));
  }

  /// As `MemoryManager::release`, but throws `InvalidPointer` for what is not one of its own blocks.
  void release(const void* ptr, Stream stream = {});

  /// How many blocks it owns.
  std::size_t size() const;

 private:
  class State;

  State& state() const;
  void* allocate_bytes(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                       CallSite site);

  std::unique_ptr<State> state_;
};

}  // namespace twinmem
