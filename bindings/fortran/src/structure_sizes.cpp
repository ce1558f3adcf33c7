#include "structure_sizes.hpp"

#include <atomic>
#include <map>
#include <mutex>
#include <new>

namespace twinmem::fortran {
namespace {

struct StructureSizes {
  struct Sizes {
    std::size_t block;
    std::size_t structure;
  };

  std::mutex mutex;
  std::map<const void*, Sizes> by_address;
};

/// A release takes no lock while this flag is false.
constinit std::atomic<bool> any_recorded = false;

/// Returns the table, which is never destroyed because blocks may be released at exit.
StructureSizes& structure_sizes() noexcept {
  alignas(StructureSizes) static std::byte storage[sizeof(StructureSizes)];
  static auto* const sizes = new (storage) StructureSizes;
  return *sizes;
}

const void* first_byte_of(const twinmem_block& block) {
  return block.host != nullptr ? block.host : block.device;
}

}  // namespace

void record_structure_size(const twinmem_block& block, std::size_t bytes) noexcept try {
  const std::scoped_lock lock(structure_sizes().mutex);
  structure_sizes().by_address[first_byte_of(block)] = {block.bytes, bytes};
  any_recorded = true;
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
}

std::optional<std::size_t> structure_size_of(const twinmem_block& block) noexcept {
  const std::scoped_lock lock(structure_sizes().mutex);
  const auto found = structure_sizes().by_address.find(first_byte_of(block));
  if (found == structure_sizes().by_address.end() || found->second.block != block.bytes) return std::nullopt;
  return found->second.structure;
}

void erase_structure_size(const void* first) noexcept {
  if (!any_recorded) return;
  const std::scoped_lock lock(structure_sizes().mutex);
  structure_sizes().by_address.erase(first);
  any_recorded = !structure_sizes().by_address.empty();
}

}  // namespace twinmem::fortran
