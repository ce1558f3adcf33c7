#pragma once

#include <optional>
#include <unordered_map>

#include "base/range_set.hpp"
#include "blocks/block_queries.hpp"
#include "blocks/capture_allocator.hpp"

namespace twinmem::detail {

/// Tracks the blocks that are allocated inside the work of one `Graph`. The memory of those that are released
/// there stays with the graph, and the others must live for as long as the graph is launched.
class BlocksInGraph final : public GraphPart {
 public:
  BlocksInGraph(BlockContext& context, CaptureAllocator& allocator, BlockReleaser& releaser)
      : context_(context),
        allocator_(allocator),
        releaser_(releaser),
        memory_(std::make_shared<GraphMemory>(context.pools, context.reclaimer)) {}
  BlocksInGraph(const BlocksInGraph&) = delete;
  BlocksInGraph& operator=(const BlocksInGraph&) = delete;
  ~BlocksInGraph() override;

  void* allocate(Recording& recording, std::size_t bytes, std::size_t type_alignment,
                 const AllocOptions& options, CallSite site);
  /// Records that one of twinmem's calls uses the block. Returns false if this graph did not allocate it.
  bool note_use(const BlockView& block, GraphMemory::ReuseKey key);
  void before_release(Recording& recording, const BlockView& block, Stream stream);

  void before_end_of_capture(const StreamRef& stream) override;
  void after_capture() override;
  void check() override;
  void after_launch(const StreamRef& stream) override;

 private:
  struct Entry {
    BlockView block;
    std::string label;
    bool reuses_memory;  // A block that was released earlier in the graph had it.
    std::optional<GraphMemory::ReuseKey> used_in = {};  // twinmem's calls have used the block under this key.
  };

  Entry* find(const BlockView& block);
  /// Returns nothing unless the stream is in the capture, and twinmem can tell it from other streams.
  std::optional<GraphMemory::ReuseKey> key_of(Recording& recording, Stream stream) const;

  BlockContext& context_;
  CaptureAllocator& allocator_;
  BlockReleaser& releaser_;
  std::shared_ptr<GraphMemory> memory_;
  std::unordered_map<const Record*, Entry> live_;
  RangeSet released_;  // It holds the addresses of the `Device` blocks that have been released.
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
  std::size_t unshared_bytes_ = 0;  // It counts the blocks whose kind cannot reuse an earlier block's memory.
};

}  // namespace twinmem::detail
