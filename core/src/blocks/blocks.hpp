#pragma once

#include <cstddef>

#include "blocks/block_queries.hpp"
#include "blocks/capture_allocator.hpp"

namespace twinmem::detail {

class BlocksInGraph;

/// Allocates and releases blocks. For each call it chooses among a stream's cache, the pools, a `Graph` that
/// is being made and a capture of the program's own. It owns the classes that serve those paths, and is
/// thread-safe.
class Blocks {
 public:
  Blocks(Streams& streams, Registry& registry, PoolDirectory& pools, Reclaimer& reclaimer,
         const Config& config, Timeline* timeline);

  /// Returns the block's first byte, or null for a size of 0.
  void* allocate(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options, CallSite site);
  /// Allocates a block that will be released on the stream of its options.
  void* allocate_temporary(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                           CallSite site);
  /// Allocates for another library's allocator hook, which is told the stream of an allocation but not that
  /// of the block's last use. Any stream may use the block. If `stream` is being captured, the block's memory
  /// stays with that graph, and later allocations on that stream in that capture may reuse it.
  TWINMEM_EXPORT void* allocate_for_library(std::size_t bytes, const AllocOptions& options,
                                            NativeStream stream);
  /// Allocates a block that only `release_owned` can release. This thread must not be making a `Graph`.
  BlockView allocate_owned(std::size_t bytes, const AllocOptions& options, CallSite site);

  /// Warns unless a block that the program may release starts at `ptr`.
  void release(const void* ptr, Stream stream) noexcept;
  /// Throws `InvalidPointer` where `release` would warn.
  TWINMEM_EXPORT void release_or_throw(const void* ptr, Stream stream);
  /// Releases a block on behalf of its owner. It does nothing if the block has been released already.
  void release_owned(const BlockView& block, const StreamRef& stream) noexcept;

  /// Gives the pools the released memory that check mode, or a graph that has ended, still holds.
  void flush_released() noexcept;
  /// Drains and destroys the cache of an owned or borrowed stream that is ending.
  void drop_cache_of(const StreamState& stream) noexcept;
  /// Gives advice for a range inside the block, which the block's release will clear.
  void advise(const BlockView& block, const Region& range, Advice advice, int device);
  /// Records that the call which is being captured uses the block. Returns true if that graph allocated it.
  bool note_use_in_graph(Recording& recording, const BlockView& block);

  BlockContext& context() { return context_; }
  const BlockQueries& queries() const { return queries_; }
  BlockObservers& observers() { return observers_; }
  const BlockObservers& observers() const { return observers_; }
  BlockReleaser& releaser() { return releaser_; }
  BlockAllocator& allocator() { return allocator_; }
  CaptureAllocator& capture_allocator() { return capture_allocator_; }

 private:
  /// Returns null unless the cache of the options' stream has a block that suits.
  void* allocate_from_cache(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options);
  /// Does what `allocate_from_cache` does, and gives the block its observer if diagnostics are on.
  void* allocate_observed_from_cache(std::size_t bytes, std::size_t type_alignment,
                                     const AllocOptions& options, CallSite site);
  /// Allocates from the pools or, if the options' stream is being captured, from that graph's memory.
  void* allocate_uncached(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                          CallSite site);
  /// Returns false, with no warning, unless a block that the program may release starts at `ptr`.
  bool try_release(const void* ptr, Stream stream) noexcept;
  /// Does the work of `try_release` for a block that its stream's cache has not taken at once. `stream` is
  /// the caller's, and `last_use` is what `resolve_or_keep_for_capture` has made of it.
  bool release_uncached(const void* ptr, Record* hint, Stream stream, const StreamRef& last_use) noexcept;
  /// Returns the stream that a release follows. If that stream is being captured, it returns no stream, and
  /// the block's memory will go to the graph.
  StreamRef resolve_or_keep_for_capture(const void* ptr, Stream stream) noexcept;

  void* allocate_while_observed(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                                CallSite site);
  // These two serve while any thread has a capture open, or a graph on `cpu` awaits its first launch.
  void* allocate_while_capturing(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options,
                                 CallSite site);
  void release_while_capturing(const void* ptr, Stream stream) noexcept;

  BlocksInGraph& part_of(Recording& recording);
  void before_release_in_graph(Recording& recording, const BlockView& block, Stream stream) noexcept;

  bool program_may_release(const BlockView& block, const void* ptr) const;
  std::string why_not_released(const void* ptr) const;
  void warn_of_bad_release(const void* ptr) const noexcept;

  BlockContext context_;
  BlockQueries queries_;
  BlockObservers observers_;
  BlockReleaser releaser_;
  UserCaptures user_captures_;
  BlockAllocator allocator_;
  CaptureAllocator capture_allocator_;
};

}  // namespace twinmem::detail
