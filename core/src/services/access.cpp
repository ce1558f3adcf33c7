#include "services/access.hpp"

#include "front/runtime.hpp"

namespace twinmem::detail::services {

Operand operand_at(std::string_view operation, const void* ptr, std::size_t bytes) {
  return runtime().mirrors.operand(operation, ptr, bytes);
}

bool blocks_are_unchanged(std::span<const Operand> operands) noexcept {
  const Record* checked = nullptr;
  for (const Operand& operand : operands) {
    const BlockView& block = operand.target.block;
    if (!block || block.record == checked) continue;
    if (!is_live(block) || block.record->device.load(std::memory_order_acquire) != block.device) return false;
    checked = block.record;
  }
  return true;
}

AccessGuard touch(const Operand& operand, Access access, const StreamRef& stream) {
  return runtime().mirrors.touch(operand, access, stream);
}

void touch(std::span<const Operand> operands, Access access, const StreamRef& stream,
           std::vector<AccessGuard>& leases) {
  runtime().mirrors.touch(operands, access, stream, leases);
}

void wrote(const Operand& operand) { runtime().mirrors.wrote(operand); }

void note_equal(const Operand& operand) {
  if (operand.target.block) runtime().mirrors.note_equal(operand.target);
}

void touch_at_each_replay(std::string_view operation, const Operand& operand, Access access) {
  runtime().mirrors.note_captured(
      operation,
      {.target = operand.target, .side = operand.side, .access = access, .written = operand.written});
}

std::unique_ptr<ResidencyPin> hold(const Operand& operand) {
  return operand.target.block ? runtime().mirrors.hold(operand.target) : nullptr;
}

std::vector<std::unique_ptr<ResidencyPin>> hold(std::span<const Operand> operands) {
  std::vector<std::unique_ptr<ResidencyPin>> holds;
  const Record* held_whole = nullptr;
  for (const Operand& operand : operands) {
    const BlockView& block = operand.target.block;
    if (!block || block.record == held_whole) continue;
    holds.push_back(hold(operand));
    held_whole = runtime().blocks.marks_of(block).owned ? nullptr : block.record;
  }
  return holds;
}

}  // namespace twinmem::detail::services
