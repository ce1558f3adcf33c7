// These types say which allocations a message of any datatype lies in.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "datatype/datatype.hpp"

namespace twinmem::mpi::detail {

/// Adds to an address as an integer, since a buffer may be `MPI_BOTTOM`.
inline std::byte* at_displacement(std::uintptr_t address, std::int64_t displacement) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<std::byte*>(address + static_cast<std::uintptr_t>(displacement));
}

/// Returns true if the members of a datatype may lie in different arrays, whatever lies at its two ends. That
/// is so if it is addressed from `MPI_BOTTOM`, or if it spans more bytes than any array has.
inline bool may_span_arrays(std::uintptr_t address, std::size_t span) {
  return address == 0 || span > 4096 * gib;
}

/// Refers to elements of a datatype in the program's memory.
struct TypedBuffer {
  std::uintptr_t address = 0;
  std::shared_ptr<const Datatype> type;
  std::size_t bytes = 0;  ///< This is the packed size.

  bool is_contiguous() const { return type->is_contiguous(bytes); }
  ByteBounds bounds() const { return type->bounds_of(bytes); }
  std::byte* lowest() const { return at_displacement(address, bounds().lower); }
  TypedBuffer first_bytes(std::size_t count) const { return {address, type, std::min(count, bytes)}; }
};

/// Describes the memory that a buffer occupies.
struct MessageMemory {
  /// An operand is a range of one allocation. There is one for each allocation that the buffer lies in. If
  /// `by_runs` is set, there is instead one for each run of the buffer, in their packed order.
  std::vector<Operand> operands;
  /// The buffer must be copied run by run, because it spans kinds of memory, or because a stride leaves an
  /// allocation.
  bool by_runs = false;
  /// The operands of a write with gaps refer to this.
  std::shared_ptr<const WrittenBytes> written;
};

/// Looks up a buffer that is not empty. Throws `InvalidPointer`, naming `operation`, if the buffer runs past
/// the end of a block or out of device memory.
MessageMemory memory_of(Runtime& runtime, std::string_view operation, const TypedBuffer& buffer, bool writes);

/// Returns true if a use of the memory needs a `ScopedAccess`. Only the process's own runtime tracks its
/// blocks.
inline bool is_tracked_by(const Runtime& runtime, const MessageMemory& memory) {
  return &runtime == running() && std::ranges::any_of(memory.operands, [](const Operand& operand) {
    return static_cast<bool>(operand.block);
  });
}

/// Returns the access that tracking must record for a use of a buffer.
inline Access access_to(const TypedBuffer& buffer, const MessageMemory& memory, bool writes) {
  if (!writes) return Access::Read;
  return memory.by_runs || buffer.is_contiguous() ? Access::Write : Access::ReadWrite;
}

}  // namespace twinmem::mpi::detail
