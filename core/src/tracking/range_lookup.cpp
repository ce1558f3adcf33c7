#include "tracking/range_lookup.hpp"

#include <fmt/core.h>

#include <twinmem/error.hpp>

#include "blocks/first_launch.hpp"

namespace twinmem::detail {

[[gnu::cold, gnu::noinline]] void RangeLookup::refuse(BlockView block, std::string_view operation,
                                                      const void* ptr, std::size_t bytes) const {
  std::string reason;
  if (!block) {
    reason =
        blocks_.observers().why_unknown(ptr, "no live block is there; allocate it with twinmem, or adopt it");
  } else if (const std::size_t begin = block.offset_of(ptr); bytes > block.bytes - begin) {
    reason = fmt::format("it starts {} into {} and runs {} past its end; check the count and its unit",
                         format_bytes(begin), blocks_.queries().describe(block),
                         format_bytes(bytes - (block.bytes - begin)));
  } else {
    reason = fmt::format("{} is {} and has no other side; use a mirrored kind, or twinmem::copy",
                         blocks_.queries().describe(block), block.host == nullptr ? "Device" : "HostOnly");
  }
  throw InvalidPointer(
      fmt::format("twinmem: {} of {} at {}: {}", operation, format_bytes(bytes), ptr, reason));
}

Range RangeLookup::range_in(const BlockView& block, std::string_view operation, const void* ptr,
                            std::size_t bytes) const {
  const std::size_t begin = block.offset_of(ptr);
  if (bytes > block.bytes - begin) refuse(block, operation, ptr, bytes);
  return {begin, begin + bytes};
}

[[gnu::flatten]] BlockRange RangeLookup::mirrored_range(std::string_view operation, const void* ptr,
                                                        std::size_t bytes) const {
  const auto found = [&](const BlockView& block) -> BlockRange {
    if (block.one_sided()) refuse(block, operation, ptr, bytes);
    return {block, range_in(block, operation, ptr, bytes)};
  };
  return registry_.index().visit(ptr, found, [&]() -> BlockRange { refuse({}, operation, ptr, bytes); });
}

Operand RangeLookup::operand(std::string_view operation, const void* ptr, std::size_t bytes) const {
  Operand operand = {.data = static_cast<std::byte*>(const_cast<void*>(ptr))};  // NOLINT(*-const-cast)
  if (bytes == 0) return operand;
  if (ptr == nullptr) {
    throw InvalidPointer(fmt::format(
        "twinmem: {} of {} at a null pointer; has its block no such side, or a lazy or evictable mirror?",
        operation, format_bytes(bytes)));
  }
  FirstLaunch::note_use(ptr, bytes);
  BlockView block = registry_.find(ptr);
  // A block's last bytes may not be its own. A range that starts in them and leaves the block belongs to a
  // neighbouring allocation that twinmem does not know.
  if (block && bytes > block.bytes - block.offset_of(ptr) &&
      block.bytes - block.offset_of(ptr) <= blocks_.queries().flags_of(block).uncertain_bytes) {
    block = {};
  }
  if (block) {
    operand.block = block;
    operand.range = range_in(block, operation, ptr, bytes);
    operand.side = discrete_ && block.on_device(ptr) ? Side::Device : Side::Host;
    operand.host_memory = block.placement.host_memory;
    operand.device = block.placement.device_id;
  } else if (discrete_) {
    const Location location = streams_.backend().memory().locate(ptr);
    const bool on_device = location.type == MemoryType::Device || location.type == MemoryType::Unified;
    operand.side = on_device ? Side::Device : Side::Host;
    operand.device = location.type == MemoryType::Device ? location.device : streams_.current_device();
    if (on_device) streams_.note_used(operand.device);
  }
  return operand;
}

}  // namespace twinmem::detail
