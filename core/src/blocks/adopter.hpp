#pragma once

#include "blocks/blocks.hpp"

namespace twinmem::detail {

/// Enters memory that twinmem has not allocated in the registry. The class is thread-safe.
class Adopter {
 public:
  explicit Adopter(Blocks& blocks) : blocks_(blocks), context_(blocks.context()) {}

  /// Adopts a program's array. `device` is null unless the program has the mirror too.
  void adopt(void* host, void* device, std::size_t bytes, const AllocOptions& options, CallSite site) {
    enter(host, device, bytes, options, {.adopted = true}, site);
  }

  /// Adopts what another allocator has just handed out, with a lazy mirror if the kind has one. The memory is
  /// either `bytes` long or `uncertain_bytes` longer, and counts as longer until another block proves
  /// otherwise.
  TWINMEM_EXPORT void adopt_from_other_allocator(void* memory, std::size_t bytes,
                                                 std::uint8_t uncertain_bytes, AllocKind kind,
                                                 std::string_view label);
  /// Releases a block that `adopt_from_other_allocator` has made, and leaves any other block alone.
  TWINMEM_EXPORT void release_from_other_allocator(const void* memory) noexcept;

 private:
  void enter(void* host, void* device, std::size_t bytes, const AllocOptions& options, BlockFlags flags,
             CallSite site);
  Placement place(const void* host, const void* device, const AllocOptions& options) const;
  void refuse_unmapped(const void* first, std::size_t bytes, std::string_view label) const;
  /// Returns false if someone else has pinned some of the range, who must then unpin it too.
  bool pin(void* host, std::size_t bytes, int device, std::string_view label);

  // The caller of these three must hold the allocator's lock.

  /// Returns true if any of a range is twinmem's. Another block's uncertain bytes do not count.
  bool is_in_use(const void* first, std::size_t bytes);
  void refuse_overlap(const void* first, std::size_t bytes, std::string_view label);
  /// Makes lookups of one side of a new block lead to its record.
  void add_to_index(void* memory, const BlockView& block, std::string_view label);

  Blocks& blocks_;
  BlockContext& context_;
};

}  // namespace twinmem::detail
