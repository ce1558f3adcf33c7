#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "blocks/block_context.hpp"

namespace twinmem::detail {

/// Answers questions about live blocks and their totals. Each call takes the allocator's lock.
class TWINMEM_EXPORT BlockQueries {
 public:
  explicit BlockQueries(BlockContext& context) : context_(context) {}

  /// Returns text such as "'pressure' (8 MiB at 0x7f...)".
  std::string describe(const BlockView& block) const;
  /// Describes the largest live blocks that `wanted` accepts. `wanted` is called with the lock held.
  std::string list(const std::function<bool(const BlockView&)>& wanted) const;
  /// Returns the options that would make another block like this one. `label` gets the text that they refer
  /// to.
  AllocOptions options_of(const BlockView& block, std::string& label) const;
  std::string label_of(const BlockView& block) const;
  BlockFlags flags_of(const BlockView& block) const;

  /// Returns all statistics but the counts of transfers.
  Stats stats() const;
  /// Unlike `stats`, this leaves the streams' caches as they are.
  std::size_t reserved_bytes() const;
  std::size_t count() const noexcept;
  /// Warns if any block is live.
  void warn_of_leaks() const;
  /// Returns true if the registry and the pools agree with each other. No other thread may be changing them.
  bool is_consistent() const;

 private:
  /// Takes the allocator's lock and empties the streams' caches, which makes the totals exact.
  AllocatorLock lock_for_totals() const noexcept;

  BlockContext& context_;
};

}  // namespace twinmem::detail
