#include "base/ledger.hpp"

#include <algorithm>
#include <new>

#include "base/host_memory.hpp"
#include "base/sizes.hpp"

namespace twinmem::detail {

Ledger::~Ledger() {
  for (const std::span<std::byte> mapping : mappings_) unmap_pages(mapping.data(), mapping.size());
}

void* Ledger::take(std::size_t bytes) {
  bytes = round_up(bytes, 64);
  if (bytes > rest_.size()) {
    const std::size_t size = std::max(bytes, mappings_.empty() ? 128 * kib : 2 * mib);
    mappings_.reserve(mappings_.size() + 1);
    auto* const memory = static_cast<std::byte*>(map_pages(size));
    if (memory == nullptr) throw std::bad_alloc();
    rest_ = mappings_.emplace_back(memory, size);
  }
  void* const taken = rest_.data();
  rest_ = rest_.subspan(bytes);
  return taken;
}

}  // namespace twinmem::detail
