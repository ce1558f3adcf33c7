#include "registry/registry.hpp"

#include <fmt/core.h>

#include <vector>

namespace twinmem::detail {

[[gnu::noinline]] void Registry::set_label(Record& record, std::string_view label) {
  if (!record.label) record.label = std::make_unique<std::string>();
  record.label->assign(label);
}

Record& Registry::isolate(Record& ended) {
  Record& record = isolated_.take();
  record.marks = {};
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

void Registry::drop_loose_tail(const BlockView& block) noexcept {
  const std::size_t kept = block.bytes - loose_tail_bytes;
  index_.shorten_foreign(block.host != nullptr ? block.host : block.device, kept);
  block.record->bytes.store(kept, std::memory_order_release);
  block.record->marks.loose_tail = false;
  live_bytes_ -= copies(block) * loose_tail_bytes;
}

void Registry::for_each(const std::function<void(const BlockView&)>& visit) {
  const auto if_live = [&](Record& record) {
    if (const BlockView block = record.view()) visit(block);
  };
  records_.for_each(if_live);
  isolated_.for_each(if_live);
}

bool Registry::valid() {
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
  const void* const first = block.host != nullptr ? block.host : block.device;
  return fmt::format("{} ({} at {})", name.empty() ? "an unlabelled block" : fmt::format("'{}'", name),
                     readable(block.bytes), first);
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
