// Declares `Scope`, which owns many blocks and releases them together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include <twinmem/memory_manager.hpp>

namespace twinmem {

/// Selects what the destructor of a `Scope` does with the blocks that the scope still owns.
enum class Leftovers : std::uint8_t {
  Release,  ///< The blocks are released.
  Report    ///< A warning names the blocks, and they stay live.
};

/// Holds the options of a `Scope`.
struct ScopeOptions {
  /// `label` names the scope, and those of its blocks that are given no label. The text is copied.
  std::string_view label = {};
  /// `leftovers` says what the destructor does with blocks that have not been released.
  Leftovers leftovers = Leftovers::Release;
};

/// Owns the blocks of one solver or module. The class is thread-safe.
class TWINMEM_EXPORT Scope {
 public:
  /// Makes an empty scope with the default options.
  Scope();
  /// Makes an empty scope with the given `options`.
  explicit Scope(const ScopeOptions& options);
  Scope(Scope&& other) noexcept;
  Scope& operator=(Scope&& other) noexcept;
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  /// Releases or reports the remaining blocks, as `ScopeOptions::leftovers` says.
  ~Scope();

  /// Allocates a block of `count` uninitialised elements with the given `options`, and makes the scope its
  /// owner. The result, the waits and the exceptions are those of `MemoryManager::allocate`.
  template <class T>
  T* allocate(std::size_t count, const AllocOptions& options = {}, CallSite site = CallSite::here()) {
    return static_cast<T*>(allocate_bytes(detail::bytes_of<T>(count), alignof(T), options, site));
  }

  /// Releases the block whose first byte is `ptr`. Your last use of the block must be ordered on `stream`.
  /// With no stream, that use may be on any stream. A null pointer is ignored. Throws `InvalidPointer` if
  /// `ptr` is not the first byte of one of the scope's blocks.
  void release(const void* ptr, Stream stream = {});

  /// Returns the number of blocks that the scope owns.
  std::size_t size() const;

 private:
  class State;

  State& state() const;
  void* allocate_bytes(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                       CallSite site);

  std::unique_ptr<State> state_;
};

}  // namespace twinmem
