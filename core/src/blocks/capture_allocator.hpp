#pragma once

#include "blocks/block_allocator.hpp"

namespace twinmem::detail {

/// Allocates the blocks of a stream capture, and keeps the memory of the blocks that are released during one.
/// Every launch of the graph uses that memory again, so it goes to a `GraphMemory` and not to the pools. The
/// class is thread-safe.
class CaptureAllocator {
 public:
  CaptureAllocator(BlockContext& context, BlockAllocator& allocator, BlockReleaser& releaser,
                   UserCaptures& user_captures)
      : context_(context), allocator_(allocator), releaser_(releaser), user_captures_(user_captures) {}

  /// Says which graph a new block belongs to, and which of that graph's released memory the block may reuse.
  struct Destination {
    GraphOwnedBlocks::Entry entry;
    GraphMemory::ReuseKey key;
    GraphMemory::Barrier barrier = {};
  };

  /// Allocates a block whose memory goes to the graph when it is released. Device memory may come from there
  /// too.
  void* allocate(const Destination& graph, std::size_t bytes, std::size_t type_alignment,
                 const AllocOptions& options, CallSite site);

  // The other functions serve captures that the program has begun itself.

  /// Allocates a block in the capture that `stream` is in. Blocks of the same `key` may share memory,
  /// unless that key is `GraphMemory::unordered`.
  void* allocate_in_users_capture(NativeStream stream, GraphMemory::ReuseKey key, std::size_t bytes,
                                  std::size_t type_alignment, AllocOptions options, CallSite site);
  /// Keeps later blocks from reusing the memory of a block from `Blocks::allocate_for_library`, unless
  /// `stream` is the one that the block was allocated for.
  TWINMEM_EXPORT void note_use_on_other_stream(const void* ptr, NativeStream stream) noexcept;
  /// Must precede the release of a block that an open capture may have used. Returns true if the block's
  /// memory will go to that capture's graph. With no stream, it looks for a capture in which this thread
  /// takes part.
  bool keep_for_users_capture(const void* ptr, Stream stream) noexcept;
  /// Must precede the release, with no stream, of a block that came from a stream's cache.
  void keep_if_its_stream_is_captured(const BlockView& block) noexcept;

 private:
  void* allocate_device_memory(const Destination& graph, const Placement& placement, const Request& request,
                               const AllocOptions& options);

  BlockContext& context_;
  BlockAllocator& allocator_;
  BlockReleaser& releaser_;
  UserCaptures& user_captures_;
};

}  // namespace twinmem::detail
