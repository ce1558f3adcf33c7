// The library's own reads and writes of users' memory, declared as tracked accesses.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include <twinmem/access.hpp>
#include <twinmem/export.hpp>

#include "services/streams.hpp"
#include "tracking/operand.hpp"
#include "tracking/residency_pin.hpp"

namespace twinmem::detail::services {

using detail::AccessGuard;
using detail::Operand;
using detail::Range;
using detail::ResidencyPin;
using detail::WrittenBytes;

/// Finds out where the memory is. Throws `InvalidPointer` if it starts in a block and leaves it.
TWINMEM_EXPORT Operand operand_at(std::string_view operation, const void* ptr, std::size_t bytes);

/// Returns true if none of the operands' blocks has been released or resized, or has got or lost its mirror,
/// since `operand_at` found it.
TWINMEM_EXPORT bool blocks_are_unchanged(std::span<const Operand> operands) noexcept;

/// Whether kernels on every device can use it.
inline bool on_every_device(const Operand& operand) {
  return operand.target.block && operand.target.block.one_address();
}

inline Operand first_bytes_of(Operand operand, std::size_t bytes) {
  operand.target.range.end = operand.target.range.begin + bytes;
  return operand;
}

/// Brings stale bytes and orders the work that follows, if the operand has had a tracked access. `ReadWrite`
/// counts as a write in any case. Without a stream, the work is over before the lease ends.
TWINMEM_EXPORT AccessGuard touch(const Operand& operand, Access access, const StreamRef& stream);
/// The same for each, at far less cost for thousands. It adds to `leases`.
TWINMEM_EXPORT void touch(std::span<const Operand> operands, Access access, const StreamRef& stream,
                          std::vector<AccessGuard>& leases);
/// Completes a `Write` once its work has been submitted. Until then, a failure leaves the old data current.
TWINMEM_EXPORT void wrote(const Operand& operand);
/// Both sides of the operand hold the same values, as after a sync. It is no tracked access.
TWINMEM_EXPORT void note_equal(const Operand& operand);

/// In place of `touch`, before work is put on a stream that is being captured. Outside a `Graph` it throws
/// `Error` for a tracked block.
TWINMEM_EXPORT void touch_at_each_replay(std::string_view operation, const Operand& operand, Access access);

/// Keeps the operand's mirror from eviction, and notices the release of its block or its `Group`'s object.
/// Null for memory that is not twinmem's.
TWINMEM_EXPORT std::unique_ptr<ResidencyPin> hold(const Operand& operand);
/// The same for all of them, with one hold for those that follow each other in a block that has no objects.
TWINMEM_EXPORT std::vector<std::unique_ptr<ResidencyPin>> hold(std::span<const Operand> operands);

}  // namespace twinmem::detail::services
