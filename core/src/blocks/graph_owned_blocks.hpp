#pragma once

#include <memory>
#include <unordered_map>

#include "pool/graph_memory.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {

/// Lists the blocks whose memory goes to a graph when they are released, and not to their pools. A block is
/// known by `BlockView::first`. Every call needs the allocator's lock.
class GraphOwnedBlocks {
 public:
  struct Entry {
    std::shared_ptr<GraphMemory> memory;
    GraphMemory::ReuseKey released_in = GraphMemory::unordered;
    std::weak_ptr<void> users_graph = {};  ///< If the program made the capture, this expires with its graph.
  };

  /// Returns null if the block belongs to no graph.
  Entry* find(const void* first) {
    const auto found = entries_.find(first);
    return found == entries_.end() ? nullptr : &found->second;
  }

  /// Adds a block for which the caller has already called `GraphMemory::expect_block`.
  void add_expected(const void* first, Entry entry) { entries_.emplace(first, std::move(entry)); }
  /// Adds a live block, and replaces any earlier entry for it. This takes the block's release off the fast
  /// path.
  void add(const BlockView& block, const Entry& entry) {
    remove(block.first());
    entry.memory->expect_block(*block.record->pools);
    try {
      add_expected(block.first(), entry);
    } catch (...) {
      entry.memory->forget_block();
      throw;
    }
    block.record->flags.special_memory = true;
  }
  void remove(const void* first) noexcept {
    if (const auto node = entries_.extract(first)) node.mapped().memory->forget_block();
  }

 private:
  std::unordered_map<const void*, Entry> entries_;
};

}  // namespace twinmem::detail
