#pragma once

#include <cstddef>
#include <limits>
#include <map>
#include <vector>

#include "backend/graph_api.hpp"
#include "pool/reclaimer.hpp"

namespace twinmem::detail {

/// The memory of the blocks that one graph uses and that have been released. Each launch uses it again, so it
/// stays out of the pools until the graph ends. While the graph is being captured, its later allocations may
/// reuse it. Every call needs the allocator's lock.
class GraphMemory {
 public:
  /// Says which allocations follow a piece's last use: those on one stream of the capture, which the caller
  /// numbers, or one of the two values below.
  using Order = std::size_t;
  /// No allocation is known to follow the piece's last use, until the capture has got a barrier.
  static constexpr Order unordered = std::numeric_limits<Order>::max();
  /// Every later allocation follows the piece's last use.
  static constexpr Order joined = unordered - 1;

  /// How an allocation may reuse what was released in another order than its own.
  struct Joining {
    GraphCapture* capture = nullptr;  ///< null if it may not, as in a capture of the program's own
    std::size_t worth_bytes = 0;  ///< the capture gets a barrier only if that makes this much memory reusable
  };

  GraphMemory(PoolDirectory& pools, Reclaimer& reclaimer) : pools_(pools), reclaimer_(reclaimer) {}

  /// Device memory for an expected block, from this graph's or else from `pool`, which has pooling on. The
  /// piece is empty if there is no room. An allocation that any stream may use has the order `joined`, and
  /// one that must reuse nothing has the order `unordered`.
  Piece take(Pool& pool, const Request& request, Order order, const Joining& joining, Pool::Lock& lock);

  /// Makes room for both pieces of one more block, so that `keep` cannot fail.
  void expect_block(Tenant& tenant);
  /// Keeps one piece of a released block for which `expect_block` was called.
  void keep(Pool& pool, const Piece& piece, Order order) noexcept;
  /// Call once for each `expect_block`, when that block has no piece left to keep.
  void forget_block() noexcept { expected_pieces_ -= 2; }

  /// Call when the capture has ended. It frees the lists that only `take` needs.
  void end_capture() noexcept;
  /// Gives everything to the pools. Pending launches may still be using it.
  void end_graph(Pool::Lock& lock) noexcept;

 private:
  struct Kept {
    Pool* pool;
    Piece piece;
  };
  using Sets = std::map<std::pair<Pool*, Order>, FreeSet>;

  Piece reuse(Pool& pool, const Request& request, Order order, std::size_t most_pages);
  bool join(Pool& pool, Order order, const Joining& joining);
  std::size_t outgrown_bytes(Pool& pool, const Request& request, Order order);
  Piece take_with_room_to_grow(Pool& pool, const Request& request, Order order, Pool::Lock& lock);

  PoolDirectory& pools_;
  Reclaimer& reclaimer_;
  Sets sets_;
  std::vector<Kept> kept_;
  std::size_t expected_pieces_ = 0;  // `kept_` has room for that many more
  std::vector<Tenant*> tenants_;     // the named pools used; each counts this graph as one live block
  bool capturing_ = true;
  bool ended_ = false;
};

}  // namespace twinmem::detail
