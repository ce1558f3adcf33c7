#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "blocks/block_context.hpp"

namespace twinmem::detail {

/// Takes blocks out of the registry, and gives their memory to a stream's cache, a pool or a graph. It does
/// not look for captures, which `Blocks::release` does first. The class is thread-safe.
class BlockReleaser {
 public:
  enum class Caller : std::uint8_t {
    Program,  ///< The program cannot release a block that has the flag `owned`.
    Owner     ///< One of twinmem's objects releases its block.
  };

  explicit BlockReleaser(BlockContext& context) : context_(context) {}

  /// Releases a block whose last use is ordered on `stream` or, with no stream, may be on any. Returns false
  /// if the block has already been released, or if the caller may not release it.
  bool release(const BlockView& block, StreamRef stream, Caller caller) noexcept;
  /// Deallocates the memory of a block that a `BlockObserver` has kept.
  void deallocate(const ReleasedBlock& released, const StreamRef& stream) noexcept;

  /// Unpins an adopted array if twinmem has pinned it, and refunds the pinned budget.
  void unpin(Placement placement, void* host, std::size_t bytes) noexcept;
  /// Makes every later release call the listener first. Adding a listener again does nothing.
  void add_listener(ReleaseListener& listener) noexcept;
  bool has_listeners() const noexcept { return listeners_.load(std::memory_order_acquire) != nullptr; }

  /// Releases the block at `ptr` into the stream's cache, without the allocator's lock and without calling
  /// the listeners. Returns false, and does nothing, if `record` does not hold that block or the cache
  /// refuses it.
  static bool release_to_cache(Record* record, const void* ptr, const StreamRef& stream) noexcept {
    if (stream.state == nullptr || record == nullptr || !record->cacheable) return false;
    StreamCache* const cache = stream.state->cache();
    return cache != nullptr && cache->release(*record, ptr, stream.id);
  }

 private:
  /// Holds the lock of a block's record, unless the block is one-sided, and the allocator's lock.
  class Locks;
  /// Holds what the record of a block with flags has given up. It must be destroyed without the locks.
  struct Unregistered {
    std::unique_ptr<BlockState> state;
    std::unique_ptr<BlockObserver> observer;
    ReleasedBlock released;
  };

  void call_listeners(const BlockView& block, Caller caller) noexcept;

  /// Does the work of `release` that follows the listeners.
  bool release_from_registry(const BlockView& block, StreamRef stream, Caller caller) noexcept;

  // These three serve blocks with flags. They unlock `locks`, and fail as `release` does.
  /// A block whose only flag is `observed` loses its observer, and is then released as any plain block is.
  bool release_observed(const BlockView& block, const StreamRef& stream, Caller caller, Locks locks) noexcept;
  bool release_with_flags(const BlockView& block, const StreamRef& stream, Caller caller,
                          Locks locks) noexcept;
  std::optional<Unregistered> unregister_and_unlock(const BlockView& block, Caller caller,
                                                    Locks locks) noexcept;

  // The caller of these two must hold `Locks`.
  /// Makes lookups stop finding the block. Returns false if the block has been ended already.
  bool end(const BlockView& block) noexcept;
  /// Takes a block that `end` has ended out of the registry, and describes the memory that is left to
  /// deallocate.
  ReleasedBlock remove_from_registry(const BlockView& block) noexcept;

  /// The block's addresses must be those of its allocations. The caller must hold the allocator's lock.
  void deallocate_sides(const ReleasedBlock& released, const StreamRef& stream) noexcept;

  BlockContext& context_;
  std::atomic<ReleaseListener*> listeners_ = nullptr;
};

}  // namespace twinmem::detail
