#include "registry/registry.hpp"

#include <fmt/core.h>

#include <utility>
#include <vector>

namespace twinmem::detail {

[[gnu::noinline]] void Registry::set_label(Record& record, std::string_view label) {
  if (!record.label) record.label = std::make_unique<std::string>();
  record.label->assign(label);
}

Record& Registry::make_cacheable(Record& ended) {
  Record& record = cacheable_.take();
  record.flags = {};
  record.placement = ended.placement.load();
  record.device = ended.device.load();
  record.bytes = ended.bytes.load();
  record.device_extent = ended.device_extent;
  record.pools = ended.pools;
  record.alignment_log2 = ended.alignment_log2;
  record.label.swap(ended.label);
  records_.give(ended);
  return record;
}

void Registry::set_mirror(const BlockView& block, std::byte* device) noexcept {
  block.record->device.store(device, std::memory_order_release);
  if (device != nullptr) {
    add_live(block.bytes);
  } else {
    live_bytes_ -= block.bytes;
  }
}

void Registry::drop_uncertain_bytes(const BlockView& block) noexcept {
  const std::size_t dropped = std::exchange(block.record->flags.uncertain_bytes, 0);
  const std::size_t kept = block.bytes - dropped;
  index_.shorten_unpooled(block.first(), kept);
  block.record->bytes.store(kept, std::memory_order_release);
  live_bytes_ -= copies(block) * dropped;
}

void Registry::for_each(const std::function<void(const BlockView&)>& visit) {
  const auto if_live = [&](Record& record) {
    if (const BlockView block = record.view()) visit(block);
  };
  records_.for_each(if_live);
  cacheable_.for_each(if_live);
}

bool Registry::is_consistent() {
  std::size_t blocks = 0;
  std::size_t bytes = 0;
  bool found = true;
  for_each([&](const BlockView& block) {
    ++blocks;
    bytes += copies(block) * block.bytes;
    for (const std::byte* first : {block.host, block.device}) {
      found = found && (first == nullptr || (find(first).record == block.record &&
                                             find(first + block.bytes - 1).record == block.record));
    }
  });
  return found && blocks == count() && bytes == live_bytes_;
}

std::string_view Registry::label(const BlockView& block) {
  const Record& record = *block.record;
  return record.version.load() == block.version && record.label ? *record.label : std::string_view();
}

std::string Registry::describe(const BlockView& block) {
  const std::string_view name = label(block);
  const void* const first = block.first();
  return fmt::format("{} ({} at {})", name.empty() ? "an unlabelled block" : fmt::format("'{}'", name),
                     format_bytes(block.bytes), first);
}

std::string Registry::largest(const std::function<bool(const BlockView&)>& wanted) {
  constexpr std::size_t shown = 8;
  std::vector<BlockView> top;
  std::size_t total = 0;
  for_each([&](const BlockView& block) {
    if (!wanted(block)) return;
    ++total;
    top.insert(std::ranges::upper_bound(top, block.bytes, std::greater<>(), &BlockView::bytes), block);
    if (top.size() > shown) top.pop_back();
  });
  std::string text;
  for (const BlockView& block : top) text += (text.empty() ? "" : ", ") + describe(block);
  if (total > shown) text += fmt::format(" and {} more", total - shown);
  return text;
}

}  // namespace twinmem::detail
