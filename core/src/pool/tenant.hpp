#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pool/pool.hpp"

namespace twinmem::detail {

/// Whoever has pools of their own, one for each kind of memory and each device, made when first needed: the
/// process as a whole, or a `PoolAllocator`. A tenant is reused but never destroyed, since lookups may still
/// read its heaps' slots. It needs the allocator's lock.
class Tenant {
 public:
  /// `shared` is null for the shared tenant, whose budgets are the settings'.
  Tenant(Streams& streams, AddressIndex& index, const Config& config, Tenant* shared);

  Pool& pool(Space space, int device) {
    const auto& pool = pools_[position(space, device)];
    return pool ? *pool : create(space, device);
  }
  Pool& existing(Space space, int device) noexcept { return *pools_[position(space, device)]; }

  /// `visit` may let go of the lock.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const auto& pool : pools_) {
      if (pool) visit(*pool);
    }
  }

  /// Returns the allocator that was under it, to be dropped without the lock.
  std::shared_ptr<Allocator> open(PoolAllocator& owner, const PoolOptions& options);
  void close() noexcept { owner_ = nullptr; }
  /// Null for the shared tenant, and for a closed one.
  PoolAllocator* owner() const { return owner_; }
  /// Closed, with no blocks and no memory.
  bool spare() const;
  std::shared_ptr<Allocator> drop_upstream() { return upstream_.replace({}); }

  void favour_parking();
  /// Before it has any pool. See `Pool::Terms`.
  void set_cache_drain(std::function<void()> drain) { drain_caches_ = std::move(drain); }

  const std::string& name() const { return name_; }
  Usage usage(MemoryType type) const;

  /// Counted only in a named tenant.
  std::size_t blocks() const { return blocks_; }
  void add_block() noexcept { ++blocks_; }
  void remove_block() noexcept { --blocks_; }

 private:
  // Host pools serve every device; the others come in pairs, one for each.
  static std::size_t position(Space space, int device) {
    if (space == Space::Pageable) return 0;
    if (space == Space::Pinned) return 1;
    return 2 + (2 * static_cast<std::size_t>(device)) + (space == Space::Unified ? 1 : 0);
  }

  Pool& create(Space space, int device);
  std::size_t budget_for(Space space, int device) const;

  std::vector<std::unique_ptr<Pool>> pools_;
  Streams& streams_;
  AddressIndex& index_;
  const Config& config_;
  Tenant* shared_;
  Upstream upstream_;
  std::function<void()> drain_caches_ = [] {};
  std::string name_;
  std::optional<Budget> budget_;
  std::size_t blocks_ = 0;
  PoolAllocator* owner_ = nullptr;
  bool favours_parking_ = false;
};

}  // namespace twinmem::detail
