#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace twinmem::detail {

/// Memory for bookkeeping, freed only all together. Once there is much of it, it lies in huge pages:
/// a lookup's few reads would otherwise each miss the TLB. Not thread-safe.
class MetadataArena {
 public:
  MetadataArena() = default;
  MetadataArena(const MetadataArena&) = delete;
  MetadataArena& operator=(const MetadataArena&) = delete;
  ~MetadataArena();

  /// Aligned to a pair of cache lines.
  void* take(std::size_t bytes);

 private:
  std::vector<void*> blocks_;
  std::span<std::byte> rest_;
};

}  // namespace twinmem::detail
