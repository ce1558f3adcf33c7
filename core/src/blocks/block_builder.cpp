#include "blocks/block_builder.hpp"

#include <fmt/core.h>

#include <twinmem/error.hpp>

#include "base/naming.hpp"
#include "base/out_of_memory.hpp"

namespace twinmem::detail {

[[gnu::noinline]] void BlockBuilder::undo() noexcept {
  for (const SideMemory* side : {&host_, &device_}) {
    const auto& [memory, pending] = side->result;
    if (memory)
      pending ? side->allocator->deallocate(memory, stream_) : side->allocator->deallocate_idle(memory);
  }
  for (const std::byte* first : {block_.host, block_.device})
    context_.registry.index().erase_unpooled(first, *block_.record);
  context_.registry.discard(*block_.record);
}

[[gnu::cold, gnu::noinline]] void throw_out_of_memory(BlockContext& context, const PoolSet& pools,
                                                      const BudgetedAllocator& allocator, int device,
                                                      std::size_t bytes, std::string_view label,
                                                      AllocatorLock& lock) {
  const Space space = allocator.space();
  const std::size_t cost = allocator.cost_of({std::clamp<std::size_t>(bytes, 1, max_bytes), 1});
  const auto is_nearly_full = [&](const BudgetedAllocator* limited) {
    return limited != nullptr && limited->budget() != no_budget &&
           std::max(cost, bytes + page_bytes) > limited->own_room();
  };
  const BudgetedAllocator* const full =
      is_nearly_full(&allocator) || !is_nearly_full(allocator.parent()) ? &allocator : allocator.parent();
  const bool budgeted = is_nearly_full(full);
  const bool by_own_budget = budgeted && full->parent() != nullptr;
  const std::string in_use = context.registry.largest([&](const BlockView& block) {
    const Placement& placement = block.placement;
    if (by_own_budget && block.record->pools != &pools) return false;
    const bool here = !context.traits.discrete || placement.device_id == device;
    return (block.record->host_extent != nullptr && Placer::host_space(placement) == space) ||
           (block.record->device_extent != nullptr && context.placer.device_space(placement) == space &&
            here);
  });
  std::string memory = space == Space::Pinned ? "pinned memory" : "host memory";
  if (space == Space::Device) memory = fmt::format("memory on device {}", device);
  if (space == Space::Unified) memory = "managed memory";
  std::string limit = budgeted ? fmt::format(" of a budget of {}", format_bytes(full->budget())) : "";
  if (budgeted && full->parent() == nullptr) {
    limit += fmt::format(" (TWINMEM_{}_BUDGET)", space == Space::Pinned ? "PINNED" : "DEVICE");
    const std::size_t elsewhere = full->reserved_bytes() + full->charged_bytes() - allocator.reserved_bytes();
    if (elsewhere != 0)
      limit += fmt::format(", of which {} is held outside this pool", format_bytes(elsewhere));
  }
  if (budgeted && bytes <= full->own_room() && cost > full->own_room())
    limit += fmt::format(", and it would have to reserve {} for blocks of this size", format_bytes(cost));
  std::string message = fmt::format(
      "twinmem: cannot allocate {} of {}{}{}: the pool{} holds {}{}. In use: {}. {}", format_bytes(bytes),
      memory, label.empty() ? "" : " for", in_quotes(label), in_quotes(pools.name()),
      format_bytes(allocator.reserved_bytes()), limit, in_use.empty() ? "no blocks" : in_use,
      budgeted ? "Release blocks, or graphs with temporaries, or raise the budget"
               : "The driver or the system has no more; release blocks or ask for less");
  const Unlocked unlocked(lock);
  throw_out_of_memory({type_of(space), bytes, label}, std::move(message));
}

}  // namespace twinmem::detail
