#pragma once

#include <memory>
#include <unordered_map>

#include "pool/graph_memory.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {

/// The blocks whose memory goes to a graph when they are released, and not to their pools. It needs the
/// allocator's lock.
class GraphBlocks {
 public:
  struct Entry {
    std::shared_ptr<GraphMemory> memory;
    GraphMemory::Order released_in = GraphMemory::unordered;
    std::weak_ptr<void> users_graph = {};  ///< if the program made the capture, this ends with its graph
  };

  /// A block is known by its host address, or by its device address if it has no other.
  static const void* key_of(const BlockView& block) {
    return block.host != nullptr ? block.host : block.device;
  }

  bool empty() const { return entries_.empty(); }
  /// Returns null if the block belongs to no graph.
  Entry* find(const void* key) {
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : &found->second;
  }

  /// Adds a block for which the caller has already called `GraphMemory::expect_block`.
  void add_expected(const void* key, Entry entry) { entries_.emplace(key, std::move(entry)); }
  /// Adds a live block, and replaces any earlier entry for it. This takes the block's release off the fast
  /// path.
  void add(const BlockView& block, const Entry& entry) {
    remove(key_of(block));
    entry.memory->expect_block(*block.record->pools);
    try {
      add_expected(key_of(block), entry);
    } catch (...) {
      entry.memory->forget_block();
      throw;
    }
    block.record->marks.apart = true;
  }
  void remove(const void* key) noexcept {
    if (const auto node = entries_.extract(key)) node.mapped().memory->forget_block();
  }

 private:
  std::unordered_map<const void*, Entry> entries_;
};

}  // namespace twinmem::detail
