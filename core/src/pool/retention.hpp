#pragma once

#include <cstddef>
#include <deque>

namespace twinmem::detail {

/// Says how much a pool may hold, each time that it is about to add a slab. The pool frees idle slabs beyond
/// that.
///
/// The limit follows the most that has been in use. A loop whose phases need slabs of different sizes would
/// then free and allocate each slab for ever, so a freed slab that turns out to be needed raises the limit.
class Retention {
 public:
  struct Limits {
    std::size_t all;    ///< The pool may hold this many bytes.
    std::size_t stale;  ///< Beyond this many bytes, the pool frees slabs that have long been idle.
    std::size_t slack;  ///< This part of `all` is beyond the peak.
  };

  /// Returns the limits for adding a slab for an extent of `pages`, which will come on top of `used_bytes`.
  Limits before_growth(std::size_t used_bytes, std::size_t pages, std::size_t slab_bytes);
  void note_freed(std::size_t slab_bytes);
  /// Forgets the history, because the program has trimmed the pool.
  void reset() noexcept;

 private:
  /// Returns true if a slab that was freed lately would have served. Each such slab counts once.
  bool take_freed_slab_for(std::size_t pages);

  std::size_t peak_ = 0;
  std::size_t used_at_last_growth_ = 0;  // This much was in use when the program last grew.
  std::size_t allowance_ = 0;
  std::deque<std::size_t> freed_;  // These are the sizes of the freed slabs, oldest first.
  std::size_t freed_bytes_ = 0;
};

}  // namespace twinmem::detail
