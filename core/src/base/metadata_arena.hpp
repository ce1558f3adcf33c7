#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace twinmem::detail {

/// Allocates memory for bookkeeping, and frees it only all together. Beyond 128 KiB it uses huge pages, since
/// each of a lookup's few reads would otherwise miss the TLB. The class is not thread-safe.
class MetadataArena {
 public:
  MetadataArena() = default;
  MetadataArena(const MetadataArena&) = delete;
  MetadataArena& operator=(const MetadataArena&) = delete;
  ~MetadataArena();

  /// Returns memory that is aligned to a pair of cache lines.
  void* take(std::size_t bytes);

 private:
  std::vector<void*> blocks_;
  std::span<std::byte> rest_;
};

}  // namespace twinmem::detail
