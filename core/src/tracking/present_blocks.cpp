#include "tracking/present_blocks.hpp"

#include <fmt/core.h>

#include "base/warnings.hpp"

namespace twinmem::detail {

void PresentBlocks::make_present(const void* ptr, const Directives& directives) {
  Recording::refuse("make_present");
  BlockView block = registry_.find(ptr);
  if (!block) {
    throw InvalidPointer(fmt::format("twinmem: make_present of {}: {}", ptr,
                                     blocks_.observers().why_unknown(ptr, "no live block is there")));
  }
  if (block.one_sided()) {
    throw InvalidPointer(fmt::format("twinmem: make_present of {}: it has only one side, so nothing to map",
                                     blocks_.queries().describe(block)));
  }
  blocks_.releaser().add_listener(*this);
  Mapping mapping = {residency_.pin_with_mirror(block), {}};
  mapping.unmap = directives.map(
      {block.host, block.device, block.bytes, block.placement.kind, block.placement.device_id});
  if (!mapping.unmap) return;
  try {
    const std::scoped_lock lock(mutex_);
    // The node is allocated before `mapping` is moved from, so a failure can still unmap the block.
    mappings_.emplace(block.record, Mapping{})->second = std::move(mapping);
    any_ = true;
  } catch (...) {
    mapping.unmap();  // NOLINT(bugprone-use-after-move)
    throw;
  }
}

void PresentBlocks::make_present_or_release(void* new_block, const AllocOptions& options) {
  if (new_block == nullptr) return;
  try {
    make_present(new_block, *options.present);
  } catch (...) {
    blocks_.release(new_block, options.stream);
    throw;
  }
}

void PresentBlocks::before_release(const BlockView& block) noexcept {
  while (any_) {
    std::unique_lock lock(mutex_);
    const auto node = mappings_.extract(block.record);
    any_ = !mappings_.empty();
    lock.unlock();  // The OpenACC or OpenMP runtime may call twinmem.
    if (node.empty()) return;
    or_warn("release of a present block", node.mapped().unmap);
  }
}

}  // namespace twinmem::detail
