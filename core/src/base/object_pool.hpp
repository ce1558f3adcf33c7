#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "base/metadata_arena.hpp"

namespace twinmem::detail {

/// Holds objects that are reused but never freed or reconstructed, so that a lock-free reader with a stale
/// pointer still reads an object of the right type. The class is not thread-safe.
template <class T>
class ObjectPool {
 public:
  ObjectPool() = default;
  ObjectPool(const ObjectPool&) = delete;
  ObjectPool& operator=(const ObjectPool&) = delete;
  ~ObjectPool() {
    for (Chunk* chunk : chunks_) std::destroy_at(chunk);
  }

  /// After this, `count` calls of `take` cannot throw.
  void reserve(std::size_t count) {
    if (spare_count_ < count) [[unlikely]] {
      grow();
    }
  }

  T& take() {
    reserve(1);
    return take_next();
  }

  /// Returns the object that will be taken next.
  T& next() {
    reserve(1);
    return *spare_[spare_count_ - 1];
  }
  T& take_next() noexcept { return *spare_[--spare_count_]; }

  void give(T& object) noexcept { spare_[spare_count_++] = &object; }

  template <class Visit>
  void for_each(const Visit& visit) {
    for (Chunk* chunk : chunks_) {
      for (T& object : *chunk) visit(object);
    }
  }

 private:
  static constexpr std::size_t chunk_size = 128;
  using Chunk = std::array<T, chunk_size>;

  [[gnu::noinline]] void grow() {
    // `spare_` has room for every object, so that `give` never allocates.
    const std::size_t total = (chunks_.size() + 1) * chunk_size;
    spare_.resize(total);
    Chunk& chunk = *chunks_.emplace_back(new (memory_.take(sizeof(Chunk))) Chunk);
    for (std::size_t i = chunk_size; i-- > 0;) give(chunk[i]);
  }

  MetadataArena memory_;
  std::vector<Chunk*> chunks_;
  std::vector<T*> spare_;
  std::size_t spare_count_ = 0;
};

}  // namespace twinmem::detail
