#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include <twinmem/allocator.hpp>

#include "base/recycler.hpp"
#include "pool/free_set.hpp"

namespace twinmem::detail {

/// One allocation from the driver or the OS.
struct Slab {
  void* memory;
  std::size_t bytes;
  std::size_t padding = 0;   ///< of `bytes`, what was added only to reach a boundary
  bool pinned_here = false;  ///< a user's allocator gave it as pageable memory
};

struct Usage {
  PoolUsage counts;
  std::size_t hole_bytes = 0;  ///< free, in slabs that also hold live blocks
  std::size_t largest_hole_bytes = 0;

  /// The share of free memory that can neither go back to the driver, nor serve one large request.
  double fragmentation() const {
    return counts.free_bytes == 0 ? 0
                                  : static_cast<double>(hole_bytes - largest_hole_bytes) /
                                        static_cast<double>(counts.free_bytes);
  }
};

/// Cuts slabs into pieces, with its books on the host. It knows nothing of streams, and is not thread-safe.
class Heap {
 public:
  /// With `poisons`, AddressSanitizer is told of clean memory; whoever takes a piece unpoisons what it needs.
  explicit Heap(PageMap& pages, bool poisons = false) : pages_(pages), poisons_(poisons) {}

  bool poisons() const { return poisons_; }

  /// Uses the whole pages inside it.
  void add(const Slab& slab);
  /// Removes slabs that are wholly clean, longest unused first, until it has `bytes`. It goes on to
  /// `stale_bytes` with those that have lain unused while several others were added.
  std::vector<Slab> remove_idle(std::size_t bytes = max_bytes, std::size_t stale_bytes = 0);
  /// Removes one wholly clean slab, and needs no host memory. The slab's address is null if there is none.
  Slab remove_one_idle() noexcept;
  std::vector<Slab> slabs() const;
  bool overlaps(const void* first, std::size_t bytes) const;
  bool starts_slab(const void* address) const { return slabs_.contains(address_of(address)); }
  /// What `remove_idle` could remove.
  std::size_t idle_bytes() const;
  /// The largest wholly clean slab of at most `limit` bytes, or zero.
  std::size_t largest_idle_bytes(std::size_t limit) const;

  /// Memory that nothing is waiting for, or an empty piece.
  Piece take(const Request& request);
  /// The same, from a slab of any band, for when no slab can be added.
  Piece take_from_any_band(const Request& request);
  void give(Piece piece) noexcept;

  /// Memory from a waiting set; an empty piece if there is none, or clean memory suits better.
  Piece take(const Request& request, FreeSet& waiting);
  void give(const Piece& piece, FreeSet& waiting, Ticket ticket);

  /// Memory from a set, cut to size from a slab of any band. The free range is at most `most_pages` long.
  Piece cut(const Request& request, FreeSet& set, std::size_t most_pages);
  /// Takes any one piece from a set. It is empty if the set is.
  static Piece take_any(FreeSet& set) noexcept;

  /// Keeps a small piece that a waiting set had no host memory for, until `clean_deferred`.
  void defer(const Piece& piece, Ticket ticket) noexcept;
  bool any_deferred() const { return deferred_ != nullptr; }
  void clean_deferred(Ticket passed) noexcept;

  /// Makes clean all that `waiting` holds with a ticket up to `passed`.
  void make_clean(FreeSet& waiting, Ticket passed) noexcept;

  /// Releases the end of each slab that a block has to itself and does not fill. Earlier work may still be
  /// using those. False if there are none.
  bool reclaim_unwanted_ends(FreeSet& waiting, Ticket ticket);
  /// Puts all that `from` holds in `to`, with its tickets. If it throws, each piece is in one of the two.
  void move(FreeSet& from, FreeSet& to);

  /// Whether `take` would find clean memory.
  bool can_serve(const Request& request) const {
    return (request.small() && open_runs_[request.size_class] != nullptr) ||
           clean_.fit(request.extent_pages()) != nullptr;
  }
  std::size_t clean_bytes() const { return clean_.bytes; }

  /// Counts extents and slots. `waiting` lists every set that holds released memory.
  void add_usage(std::span<const FreeSet* const> waiting, Usage& usage) const;

  /// Whether extents tile their slabs and agree with their sets.
  bool valid() const;

 private:
  struct Carved {
    Slab slab;
    Extent* first;  // merging keeps the lower extent, so this one lasts
  };

  // These take a free extent that is large enough, or null.
  Extent* carve(std::size_t pages, Extent* extent);
  Piece take_large(const Request& request, Extent* from);
  Extent* make_run(std::size_t size_class, Extent* from);
  bool open_run(std::size_t size_class, Extent* from);

  Slab remove_slab(Extent& idle) noexcept;
  void place(Extent& extent, FreeSet& set) const noexcept;
  void insert(Extent& extent, FreeSet& set, Ticket ticket) noexcept;
  Extent& split(Extent& extent, std::size_t pages);
  void absorb_above(Extent& extent) noexcept;

  PageMap& pages_;
  bool poisons_;
  Recycler<Extent> extents_;
  Recycler<SlotRun> runs_;
  std::array<Extent*, size_classes> open_runs_ = {};
  std::map<std::uintptr_t, Carved> slabs_;
  std::uint32_t slabs_added_ = 0;
  Extent* deferred_ = nullptr;  // the first run with deferred slots
  FreeSet clean_;
};

}  // namespace twinmem::detail
