#include "staging/message_memory.hpp"

#include <fmt/format.h>

#include <optional>

namespace twinmem::mpi::detail {
namespace {

bool in_one_memory(const Operand& a, const Operand& b) {
  return a.side == b.side && (a.side == Side::Host || a.device == b.device);
}

class MemoryLookup {
 public:
  MemoryLookup(Runtime& runtime, std::string_view operation, const TypedBuffer& buffer)
      : runtime_(runtime), operation_(operation), buffer_(buffer) {}

  MessageMemory find() && {
    if (buffer_.is_contiguous()) return {{checked(buffer_.bounds())}, false, {}};
    const std::optional<Operand> whole = may_span_ ? std::nullopt : in_one_array(buffer_.bounds());
    if (whole) return {{*whole}, false, {}};
    buffer_.type->layout().for_each_leaf(buffer_.bytes, [&](ByteBounds bounds) { add_array(bounds); });
    if (memory_.by_runs) {
      memory_.operands.clear();
      buffer_.type->layout().for_each_run(buffer_.bytes, [&](std::uint64_t /*position*/, const ByteRun& run) {
        memory_.operands.push_back(checked(Subtree::run(run.bytes).bounds.shifted(run.displacement)));
      });
    }
    return std::move(memory_);
  }

 private:
  Operand operand_at(std::int64_t displacement, std::size_t bytes) const {
    return runtime_.lookup.operand(operation_, at_displacement(buffer_.address, displacement), bytes);
  }

  /// Returns nothing if the bounds leave a block, or if their two ends are in different kinds of memory.
  std::optional<Operand> in_one_array(ByteBounds bounds) const {
    Operand operand = operand_at(bounds.lower, 1);
    operand.range.end = operand.range.begin + bounds.size();
    if (operand.block)
      return operand.range.end <= operand.block.bytes ? std::optional(operand) : std::nullopt;
    const Operand last = operand_at(bounds.upper - 1, 1);
    return !last.block && in_one_memory(operand, last) ? std::optional(operand) : std::nullopt;
  }

  void require_ends_alike(ByteBounds bounds) const {
    if (in_one_memory(operand_at(bounds.lower, 1), operand_at(bounds.upper - 1, 1))) return;
    throw InvalidPointer(fmt::format(
        "twinmem: {} of {} at {}: only a part of it is in a device's memory; check the count and the "
        "datatype",
        operation_, format_bytes(bounds.size()), fmt::ptr(at_displacement(buffer_.address, bounds.lower))));
  }

  /// Returns the operand of bytes that are contiguous, and so must be in one array.
  Operand checked(ByteBounds bounds) const {
    if (const std::optional<Operand> operand = in_one_array(bounds)) return *operand;
    Operand operand = operand_at(bounds.lower, bounds.size());  // This throws if the bytes leave a block.
    require_ends_alike(bounds);
    operand.range.end = operand.range.begin + bounds.size();
    return operand;
  }

  void add_array(ByteBounds bounds) {
    const std::optional<Operand> operand = in_one_array(bounds);
    if (!operand && !may_span_) require_ends_alike(bounds);
    std::vector<Operand>& operands = memory_.operands;
    if (!operand || (!operands.empty() && !in_one_memory(*operand, operands.front()))) {
      memory_.by_runs = true;
    } else if (operands.empty() || operands.back().block.record != operand->block.record) {
      operands.push_back(*operand);
    } else if (operand->block) {
      operands.back().data = std::min(operands.back().data, operand->data);
      operands.back().range = operands.back().range.joined_with(operand->range);
    }
  }

  Runtime& runtime_;
  std::string_view operation_;
  const TypedBuffer& buffer_;
  bool may_span_ = may_span_arrays(buffer_.address, buffer_.bounds().size());
  MessageMemory memory_;
};

}  // namespace

MessageMemory memory_of(Runtime& runtime, std::string_view operation, const TypedBuffer& buffer,
                        bool writes) {
  MessageMemory memory = MemoryLookup(runtime, operation, buffer).find();
  if (access_to(buffer, memory, writes) != Access::ReadWrite) return memory;
  for (Operand& operand : memory.operands) {
    if (!operand.block || operand.block.one_sided() || operand.block.one_address()) continue;
    if (!memory.written) memory.written = buffer.type->written_by(buffer.bytes);
    operand.written = {memory.written.get(), address_of(operand.data) - address_of(buffer.lowest())};
  }
  return memory;
}

}  // namespace twinmem::mpi::detail
