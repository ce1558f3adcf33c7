#pragma once

#include <cstddef>

#include "pool/reclaimer.hpp"

namespace twinmem::detail {

/// Memory for the library's own use, outside the registry. If it is simply dropped, any stream may still be
/// using it.
class Scratch {
 public:
  Scratch() = default;
  Scratch(PoolDirectory& pools, Pool& pool, const Piece& piece)
      : pools_(&pools), pool_(&pool), piece_(piece) {}
  Scratch(Scratch&& other) noexcept { *this = std::move(other); }
  Scratch& operator=(Scratch&& other) noexcept;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release_after({}); }

  std::byte* data() const { return piece_.address; }

  void release_after(const StreamRef& last_use) noexcept;
  void release_idle() noexcept;
  /// For memory that someone else may still write at any time.
  void abandon() noexcept { piece_ = {}; }

 private:
  PoolDirectory* pools_ = nullptr;
  Pool* pool_ = nullptr;
  Piece piece_;
};

/// Hands out `Scratch`. Its calls throw `OutOfMemory`. Thread-safe.
class ScratchSource {
 public:
  ScratchSource(PoolDirectory& pools, Reclaimer& reclaimer) : pools_(pools), reclaimer_(reclaimer) {}

  /// Returns pinned or device memory that no budget counts, so that users' arrays cannot starve messages and
  /// copies.
  Scratch outside_budget(Space space, std::size_t bytes, int device);
  Scratch pinned(std::size_t bytes, int device) { return outside_budget(Space::Pinned, bytes, device); }
  Scratch on_device(std::size_t bytes, int device);

 private:
  Scratch take(Pool& pool, std::size_t bytes, int device, Pool::Lock& lock);

  PoolDirectory& pools_;
  Reclaimer& reclaimer_;
};

}  // namespace twinmem::detail
