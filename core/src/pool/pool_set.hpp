#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pool/pool.hpp"

namespace twinmem::detail {

/// Holds an allocator for each kind of memory and each device, which it makes on first use. The process has
/// one shared set, and each `PoolAllocator` has a named one. A set is reused but never destroyed, since
/// lookups may still read its heaps' slots. Every call needs the allocator's lock.
class PoolSet {
 public:
  /// `shared` is null for the shared set itself, whose budgets come from the settings.
  PoolSet(Streams& streams, AddressIndex& index, const Config& config, PoolSet* shared);

  BudgetedAllocator& allocator(Space space, int device) {
    const auto& allocator = allocators_[position(space, device)];
    return allocator ? *allocator : create(space, device);
  }
  BudgetedAllocator& existing(Space space, int device) noexcept {
    return *allocators_[position(space, device)];
  }

  /// `visit` may release the lock for a while.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const auto& allocator : allocators_) {
      if (allocator) visit(*allocator);
    }
  }

  /// Gives the set to a `PoolAllocator`. Returns its earlier upstream, which must be destroyed without the
  /// lock.
  std::shared_ptr<Allocator> open(PoolAllocator& owner, const PoolOptions& options);
  void close() noexcept { owner_ = nullptr; }
  /// Returns null for the shared set, and for a closed one.
  PoolAllocator* owner() const { return owner_; }
  /// Returns true if the set is closed, and has neither blocks nor memory.
  bool can_be_reused() const;
  std::shared_ptr<Allocator> take_upstream() { return upstream_.replace({}); }

  /// Calls `SpareRoom::expect_releases_with_no_stream` for the set's present and later pools.
  void expect_releases_with_no_stream();
  /// Sets the `drain_caches` of the set's pools, before it has any.
  void set_cache_drain(std::function<void()> drain) { drain_caches_ = std::move(drain); }

  const std::string& name() const { return name_; }
  Usage usage(MemoryType type) const;
  std::size_t reserved_bytes() const;

  // Only a named set counts its blocks.
  std::size_t blocks() const { return blocks_; }
  void add_block() noexcept { ++blocks_; }
  void remove_block() noexcept { --blocks_; }

 private:
  // Pageable and pinned memory serve every device. Device and unified memory follow, in a pair for each
  // device.
  static std::size_t position(Space space, int device) {
    if (space == Space::Pageable) return 0;
    if (space == Space::Pinned) return 1;
    return 2 + (2 * static_cast<std::size_t>(device)) + (space == Space::Unified ? 1 : 0);
  }

  BudgetedAllocator& create(Space space, int device);
  std::size_t budget_for(Space space, int device) const;

  std::vector<std::unique_ptr<BudgetedAllocator>> allocators_;
  Streams& streams_;
  AddressIndex& index_;
  const Config& config_;
  PoolSet* shared_;
  Upstream upstream_;
  std::function<void()> drain_caches_ = [] {};
  std::string name_;
  std::optional<Budget> budget_;
  std::size_t blocks_ = 0;
  PoolAllocator* owner_ = nullptr;
  bool expects_releases_with_no_stream_ = false;
};

}  // namespace twinmem::detail
