// Which side of a DualView has changed, where Kokkos's types cannot say.
#include <cstring>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include <twinmem/kokkos/bridge.hpp>
#include <twinmem/twinmem.hpp>

namespace twinmem::kokkos::detail {
namespace {

struct Agreements {
  std::mutex mutex;
  std::unordered_map<const void*, std::vector<std::byte>> by_block;
};

Agreements& agreements() {
  static auto* const instance = new Agreements;
  return *instance;
}

}  // namespace

void start_comparing(void* block, std::size_t bytes) {
  const std::span device(static_cast<const std::byte*>(MemoryManager::instance().device_ptr(block)), bytes);
  if (device.data() == block) return;
  std::memcpy(block, device.data(), bytes);
  const std::scoped_lock lock(agreements().mutex);
  agreements().by_block[block].assign(device.begin(), device.end());
}

void stop_comparing(const void* block) noexcept {
  const std::scoped_lock lock(agreements().mutex);
  agreements().by_block.erase(block);
}

bool compare_sides(const void* first, std::size_t count, std::size_t element_bytes, bool merge) {
  const std::optional<Block> block = MemoryManager::instance().find(first);
  if (!block) return false;
  const std::scoped_lock lock(agreements().mutex);
  const auto found = agreements().by_block.find(block->host);
  if (found == agreements().by_block.end()) return false;

  const auto equal = [&](const std::byte* a, const std::byte* b) {
    return std::memcmp(a, b, element_bytes) == 0;
  };
  const auto start =
      static_cast<std::size_t>(static_cast<const std::byte*>(first) - static_cast<std::byte*>(block->host));
  bool differed = false;
  for (std::size_t offset = start; offset < start + (count * element_bytes); offset += element_bytes) {
    std::byte* const host = static_cast<std::byte*>(block->host) + offset;
    std::byte* const device = static_cast<std::byte*>(block->device) + offset;
    std::byte* const agreed = &found->second[offset];
    if (!equal(host, device)) {
      differed = true;
      if (!merge) continue;
      equal(host, agreed) ? std::memcpy(host, device, element_bytes)
                          : std::memcpy(device, host, element_bytes);
    }
    std::memcpy(agreed, host, element_bytes);
  }
  return differed;
}

}  // namespace twinmem::kokkos::detail
