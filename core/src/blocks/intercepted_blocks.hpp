#pragma once

#include <map>
#include <optional>
#include <vector>

#include "blocks/blocks.hpp"

namespace twinmem::detail {

/// Describes a block that an intercepted call has given to a program in place of the driver's memory.
struct InterceptedBlock {
  BlockView block;
  /// If the program adopts some of the memory, the block leaves the registry, and only this holds its memory.
  std::optional<ReleasedBlock> unregistered = {};
};

/// Allocates and frees the blocks of intercepted calls, and finds them by address. The class is thread-safe.
class InterceptedBlocks {
 public:
  explicit InterceptedBlocks(Blocks& blocks) : blocks_(blocks), context_(blocks.context()) {}

  /// Allocates a block that only `free` can release. The program may adopt it, as it could the driver's
  /// memory.
  void* allocate(std::size_t bytes, const AllocOptions& options);
  /// Returns false unless a block starts at `first`. With `idle`, the caller has waited for all work on it.
  bool free(const void* first, const StreamRef& last_use, bool idle);
  /// Does nothing unless a block starts at `first`.
  void set_label(const void* first, std::string_view label);
  /// Takes the block that holds the address, if any, out of the registry, so that the program can adopt it.
  void unregister(const void* address);

  /// Returns the block that holds all of a range.
  std::optional<InterceptedBlock> find(const void* first, std::size_t bytes);
  /// Does what `find` does, for a caller that holds the allocator's lock. Returns null if there is no such
  /// block.
  InterceptedBlock* find_locked(const void* first, std::size_t bytes);
  std::vector<InterceptedBlock> all() const;

 private:
  Blocks& blocks_;
  BlockContext& context_;
  std::map<std::uintptr_t, InterceptedBlock> by_address_;  // The allocator's lock guards it.
};

}  // namespace twinmem::detail
