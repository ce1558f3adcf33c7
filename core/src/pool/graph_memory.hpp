#pragma once

#include <cstddef>
#include <limits>
#include <map>
#include <vector>

#include "backend/graph_api.hpp"
#include "pool/reclaimer.hpp"

namespace twinmem::detail {

/// Holds the memory of the released blocks that one graph uses. Each launch uses that memory again, so it
/// stays out of the pools until the graph ends. While the graph is being captured, its later allocations may
/// reuse it. Every call needs the allocator's lock.
class GraphMemory {
 public:
  /// Says which allocations follow the last use of some memory: those on one stream of the capture, which the
  /// caller numbers, or one of the two values below.
  using ReuseKey = std::size_t;
  /// No allocation is known to follow the last use, until the capture has got a barrier.
  static constexpr ReuseKey unordered = std::numeric_limits<ReuseKey>::max();
  /// Every later allocation follows the last use.
  static constexpr ReuseKey joined = unordered - 1;

  /// Says how an allocation may reuse what was released under another key than its own.
  struct Barrier {
    /// It is null if no barrier can be added, as in the program's own capture.
    GraphCapture* capture = nullptr;
    std::size_t least_bytes = 0;  ///< A barrier is added only if it makes this much memory reusable.
  };

  GraphMemory(PoolDirectory& pools, Reclaimer& reclaimer) : pools_(pools), reclaimer_(reclaimer) {}

  /// Allocates device memory for an expected block, from this graph's memory or else from `pool`. The result
  /// is empty if there is no room. An allocation that any stream may use has the key `joined`, and one that
  /// must reuse nothing has the key `unordered`.
  Allocation allocate(Pool& pool, const Request& request, ReuseKey key, const Barrier& barrier,
                      AllocatorLock& lock);

  /// Makes room for both sides of one more block, so that `keep` cannot fail.
  void expect_block(PoolSet& set);
  /// Keeps one side of a released block for which `expect_block` was called.
  void keep(BudgetedAllocator& allocator, const Allocation& memory, ReuseKey key) noexcept;
  /// Must be called once for each `expect_block`, when that block has no side left to keep.
  void forget_block() noexcept { expected_sides_ -= 2; }

  /// Frees the lists that only `allocate` needs, once the capture has ended.
  void end_capture() noexcept;
  /// Gives everything to the pools. Pending launches may still be using it.
  void end_graph(AllocatorLock& lock) noexcept;

 private:
  struct Kept {
    BudgetedAllocator* allocator;
    Allocation memory;
  };
  using Sets = std::map<std::pair<Pool*, ReuseKey>, FreeSet>;

  Allocation reuse(Pool& pool, const Request& request, ReuseKey key, std::size_t most_pages);
  bool try_barrier(Pool& pool, ReuseKey key, const Barrier& barrier);
  std::size_t outgrown_bytes(Pool& pool, const Request& request, ReuseKey key);
  Allocation allocate_with_room_to_grow(Pool& pool, const Request& request, ReuseKey key,
                                        AllocatorLock& lock);

  PoolDirectory& pools_;
  Reclaimer& reclaimer_;
  Sets sets_;
  std::vector<Kept> kept_;
  std::size_t expected_sides_ = 0;     // `kept_` has room for this many more.
  std::vector<PoolSet*> named_pools_;  // Each of these named sets counts this graph as one live block.
  bool capturing_ = true;
  bool ended_ = false;
};

}  // namespace twinmem::detail
