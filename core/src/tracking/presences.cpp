// Blocks that are present for directives.
#include "tracking/presences.hpp"

#include <fmt/core.h>

#include "base/directives.hpp"
#include "base/warnings.hpp"
#include "tracking/held.hpp"

namespace twinmem::detail {

void Presences::add(const BlockView& block, Entry& entry) {
  const std::scoped_lock lock(mutex_);
  entries_.emplace(block.record, Entry{})->second = std::move(entry);
  any_ = true;
}

void Presences::end(const BlockView& block) noexcept {
  while (any_) {
    std::unique_lock lock(mutex_);
    const auto node = entries_.extract(block.record);
    any_ = !entries_.empty();
    lock.unlock();
    if (node.empty()) return;
    or_warn("release of a present block", node.mapped().unmap);
  }
}

void Mirrors::make_present(const void* ptr, const Directives& directives) {
  Recording::refuse("make_present");
  BlockView block = registry_.find(ptr);
  if (!block) {
    throw InvalidPointer(fmt::format("twinmem: make_present of {}: {}", ptr,
                                     blocks_.why_unknown(ptr, "no live block is there")));
  }
  if (block.one_sided()) {
    throw InvalidPointer(fmt::format("twinmem: make_present of {}: it has only one side, so nothing to map",
                                     blocks_.describe(block)));
  }
  blocks_.report_releases_to(*this);
  Presences::Entry entry = {hold_with_mirror(block), {}};
  entry.unmap = directives.map(
      {block.host, block.device, block.bytes, block.placement.kind, block.placement.device_id});
  if (!entry.unmap) return;
  try {
    presences_.add(block, entry);
  } catch (...) {
    entry.unmap();
    throw;
  }
}

void* Mirrors::present_or_released(void* made, const AllocOptions& options) {
  if (made == nullptr) return nullptr;
  try {
    make_present(made, *options.present);
  } catch (...) {
    blocks_.release(made, options.stream);
    throw;
  }
  return made;
}

}  // namespace twinmem::detail
