#include "base/metadata_arena.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "base/sizes.hpp"

namespace twinmem::detail {

MetadataArena::~MetadataArena() {
  for (void* block : blocks_) std::free(block);
}

// The memory comes from the heap and not from `mmap`, so that a leak checker follows the pointers that
// records hold.
void* MetadataArena::take(std::size_t bytes) {
  constexpr std::size_t pair_of_lines = 128;
  bytes = round_up(bytes, pair_of_lines);
  if (bytes > rest_.size()) {
    const bool first = blocks_.empty();
    const std::size_t size = first ? std::max(bytes, 128 * kib) : round_up(bytes, huge_page);
    blocks_.reserve(blocks_.size() + 1);
    void* const memory = std::aligned_alloc(first ? pair_of_lines : huge_page, size);
    if (memory == nullptr) throw std::bad_alloc();
    if (!first) madvise(memory, size, MADV_HUGEPAGE);
    rest_ = {static_cast<std::byte*>(blocks_.emplace_back(memory)), size};
  }
  void* const taken = rest_.data();
  rest_ = rest_.subspan(bytes);
  return taken;
}

}  // namespace twinmem::detail
