#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include <twinmem/allocator.hpp>

#include "base/object_pool.hpp"
#include "pool/free_set.hpp"

namespace twinmem::detail {

/// Describes one allocation from the driver, the operating system or a user's allocator.
struct Slab {
  void* memory;
  std::size_t bytes;
  int device = 0;
  std::size_t padding = 0;   ///< This part of `bytes` was added only to reach a boundary.
  bool pinned_here = false;  ///< A user's allocator gave it as pageable memory, and twinmem pinned it.

  std::size_t requested_bytes() const { return bytes - padding; }
};

struct Usage {
  PoolUsage counts;
  std::size_t hole_bytes = 0;  ///< These bytes are free, in slabs that also hold live blocks.
  std::size_t largest_hole_bytes = 0;

  /// Returns the share of free memory that can neither go back to the driver, nor serve one large request.
  double fragmentation() const {
    return counts.free_bytes == 0 ? 0
                                  : static_cast<double>(hole_bytes - largest_hole_bytes) /
                                        static_cast<double>(counts.free_bytes);
  }
};

/// Cuts slabs into allocations, and keeps its bookkeeping on the host. Free memory is either in the heap's
/// own ready set, which anyone may use, or in a caller's waiting set. A slab is idle if all of it is ready.
/// The heap knows nothing of streams, and is not thread-safe.
class Heap {
 public:
  /// With `poisons`, AddressSanitizer is told that the program must not touch ready memory.
  explicit Heap(PageMap& pages, bool poisons = false) : pages_(pages), poisons_(poisons) {}

  /// Adds the whole pages inside the slab to the ready set.
  void add(const Slab& slab);
  /// Removes idle slabs, longest unused first, until it has `bytes`. It goes on to `stale_bytes` with slabs
  /// that have been idle while 8 others were added.
  std::vector<Slab> remove_idle(std::size_t bytes = max_bytes, std::size_t stale_bytes = 0);
  /// Removes one idle slab, and needs no host memory. The slab's address is null if there is none.
  Slab remove_one_idle() noexcept;
  std::vector<Slab> slabs() const;
  bool overlaps(const void* first, std::size_t bytes) const;
  /// Returns the size of the largest idle slab of at most `limit` bytes, or 0.
  std::size_t largest_idle_bytes(std::size_t limit) const;

  /// Allocates from the ready set. The result is empty if nothing fits.
  Allocation allocate(const Request& request);
  /// Allocates ready memory from a slab of any class, for when no slab can be added.
  Allocation allocate_from_any_slab(const Request& request);
  void deallocate(Allocation memory) noexcept;

  /// Allocates from a waiting set. The result is empty if nothing fits, or if ready memory fits better.
  Allocation allocate(const Request& request, FreeSet& waiting);
  void deallocate(const Allocation& memory, FreeSet& waiting, ReleaseNumber release);

  /// Cuts an allocation of the exact size from a set's free range of at most `most_pages`, in a slab of any
  /// class.
  Allocation cut(const Request& request, FreeSet& set, std::size_t most_pages);
  /// Removes any one free range or slot from a set. The result is empty if the set is.
  static Allocation remove_any(FreeSet& set) noexcept;

  /// Keeps a slot for which a waiting set had no host memory, until `make_deferred_ready`.
  void defer(const Allocation& memory, ReleaseNumber release) noexcept;
  bool any_deferred() const { return deferred_ != nullptr; }
  void make_deferred_ready(ReleaseNumber passed) noexcept;

  /// Moves the memory of the releases up to `passed` from a waiting set to the ready set.
  void make_ready(FreeSet& waiting, ReleaseNumber passed) noexcept;

  /// Releases the end of each slab that a block has to itself and does not fill. Earlier work may still be
  /// using those ends. Returns false if there are none.
  bool release_unused_slab_ends(FreeSet& waiting, ReleaseNumber release);
  /// Moves all that `from` holds to `to`. If it throws, all of the memory is in one of the two.
  void move(FreeSet& from, FreeSet& to);

  /// Returns true if the ready set can serve the request.
  bool can_serve(const Request& request) const {
    return (request.small() && open_runs_[request.size_class] != nullptr) ||
           ready_.fit(request.extent_pages()) != nullptr;
  }
  std::size_t ready_bytes() const { return ready_.bytes; }

  /// Counts extents and slots. `waiting` must list every set that holds released memory.
  void add_usage(std::span<const FreeSet* const> waiting, Usage& usage) const;

  /// Returns true if the extents tile their slabs and agree with their sets.
  bool is_consistent() const;

 private:
  struct SlabEntry {
    Slab slab;
    Extent* first;  // Merging keeps the lower extent, so the first one lasts.
  };

  // These four take a free extent that is large enough, or null.
  Extent* take_pages(std::size_t pages, Extent* extent);
  Allocation allocate_pages(const Request& request, Extent* from);
  Extent* make_run(std::size_t size_class, Extent* from);
  bool open_run(std::size_t size_class, Extent* from);

  Allocation allocate_slot(const Request& request);
  Allocation unpoisoned(const Allocation& memory, const Request& request) const noexcept;
  Slab remove_slab(Extent& idle) noexcept;
  void place(Extent& extent, FreeSet& set) const noexcept;
  void insert(Extent& extent, FreeSet& set, ReleaseNumber release) noexcept;
  Extent& split(Extent& extent, std::size_t pages);
  void absorb_above(Extent& extent) noexcept;

  PageMap& pages_;
  bool poisons_;
  ObjectPool<Extent> extents_;
  ObjectPool<SlotRun> runs_;
  std::array<Extent*, size_classes> open_runs_ = {};
  std::map<std::uintptr_t, SlabEntry> slabs_;
  std::uint32_t slabs_added_ = 0;
  Extent* deferred_ = nullptr;  // This starts the list of runs that have deferred slots.
  FreeSet ready_;
};

}  // namespace twinmem::detail
