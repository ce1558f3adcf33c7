#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

namespace twinmem::detail {

/// Objects that are reused but never freed or reconstructed, so that a lock-free reader with a stale pointer
/// still reads an object of the right type. Not thread-safe.
template <class T>
class Recycler {
 public:
  /// After this, `count` calls of `take` cannot throw.
  void reserve(std::size_t count) {
    if (spare_.size() < count) [[unlikely]] {
      grow();
    }
  }

  T& take() {
    reserve(1);
    T* const object = spare_.back();
    spare_.pop_back();
    return *object;
  }

  void give(T& object) noexcept { spare_.push_back(&object); }

  template <class Visit>
  void for_each(const Visit& visit) {
    for (const auto& chunk : chunks_) {
      for (T& object : *chunk) visit(object);
    }
  }

 private:
  static constexpr std::size_t chunk_size = 128;
  using Chunk = std::array<T, chunk_size>;

  [[gnu::noinline]] void grow() {
    // Room for every object, so that `give` never allocates.
    const std::size_t total = (chunks_.size() + 1) * chunk_size;
    if (spare_.capacity() < total) spare_.reserve(total + (total / 2));
    Chunk& chunk = *chunks_.emplace_back(std::make_unique<Chunk>());
    for (std::size_t i = chunk_size; i-- > 0;) spare_.push_back(&chunk[i]);
  }

  std::vector<std::unique_ptr<Chunk>> chunks_;
  std::vector<T*> spare_;
};

}  // namespace twinmem::detail
