#pragma once

#include <cstddef>
#include <deque>

namespace twinmem::detail {

/// Says how much a pool may hold, each time that it is about to add a slab. Idle slabs beyond that go back.
///
/// The limit follows the most that has been in use. A loop whose phases need slabs of different sizes would
/// then give each one back and take it again for ever, so a slab that turns out to have been needed raises
/// the limit.
class Retention {
 public:
  struct Limits {
    std::size_t all;    ///< for what the pool holds
    std::size_t stale;  ///< the same, for deciding on slabs that have long lain unused
    std::size_t slack;  ///< how much of `all` is beyond the peak
  };

  /// The new slab is for an extent of `pages`, which will come on top of `used_bytes`.
  Limits before_growth(std::size_t used_bytes, std::size_t pages, std::size_t slab_bytes);
  void note_returned(std::size_t slab_bytes);
  /// The program has asked for everything back, and so starts afresh.
  void reset() noexcept;

 private:
  /// Whether a slab that went back lately would have served. Each counts once.
  bool regrets(std::size_t pages);

  std::size_t peak_ = 0;
  std::size_t used_mark_ = 0;  // what was in use when the program was last seen to grow
  std::size_t allowance_ = 0;
  std::deque<std::size_t> returned_;  // the sizes of slabs, oldest first
  std::size_t returned_bytes_ = 0;
};

}  // namespace twinmem::detail
