#pragma once

#include "blocks/block_builder.hpp"
#include "blocks/block_observers.hpp"
#include "blocks/block_releaser.hpp"
#include "blocks/user_captures.hpp"

namespace twinmem::detail {

/// Makes blocks, and their mirrors, from the pools. It uses no stream's cache and does not look for captures,
/// which `Blocks::allocate` does first. The class is thread-safe.
class BlockAllocator {
 public:
  BlockAllocator(BlockContext& context, BlockObservers& observers, BlockReleaser& releaser,
                 UserCaptures& user_captures)
      : context_(context), observers_(observers), releaser_(releaser), user_captures_(user_captures) {}

  /// Returns the block's first byte, or null for a size of 0.
  void* allocate(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options, CallSite site);

  // These two need the record's lock, and update `block.device`.
  /// Allocates a lazy or evicted mirror, which is ready for every stream.
  void attach_mirror(BlockView& block);
  void detach_mirror(BlockView& block, const StreamRef& last_use) noexcept;

  /// Gives the new block at `ptr` its observer if diagnostics are on, and releases the block if that fails.
  /// Its allocation took `time`.
  void observe_or_release(const void* ptr, std::string_view label, CallSite site, CallTime time);
  const BlockObservers& observers() const { return observers_; }
  /// Throws `Error` if the options name a `PoolAllocator` that has been destroyed. It takes the allocator's
  /// lock.
  PoolSet& pools_of(const AllocOptions& options) {
    return options.pool == nullptr ? context_.pools.shared() : context_.pools.set_of(options.pool);
  }

 private:
  void* allocate_plain(Placement placement, std::size_t bytes, std::size_t alignment,
                       const AllocOptions& options);
  void* allocate_sides(Placement placement, std::size_t bytes, std::size_t alignment,
                       const AllocOptions& options, bool margins);
  void* allocate_observed(Placement placement, std::size_t bytes, std::size_t alignment,
                          const AllocOptions& options, CallSite site);

  BlockContext& context_;
  BlockObservers& observers_;
  BlockReleaser& releaser_;
  UserCaptures& user_captures_;
};

}  // namespace twinmem::detail
