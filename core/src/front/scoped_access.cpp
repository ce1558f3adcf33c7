#include "front/scoped_access.hpp"

#include <fmt/core.h>

#include <utility>

#include "base/protection_bypass.hpp"
#include "base/warnings.hpp"
#include "front/runtime.hpp"

namespace twinmem::detail {
namespace {

/// Tells check mode what an operation does that no page fault shows, because a GPU or a copy engine does it.
void check_operand(const LockedBlock& locked, std::string_view operation, const Operand& operand,
                   Access access, const StreamRef& stream) {
  const std::shared_ptr<SyncObserver> checked = locked.checked_syncs();
  if (!checked || operand.range.size() == 0) return;
  if (operand.is_sync_destination) return checked->before_sync(operand.side, {&operand.range, 1}, stream);
  if (access != Access::Write && !operand.is_sync_source &&
      (operand.is_dense || operand.side == Side::Device))
    checked->before_read({operand.side, operand.range, operand.is_dense, operation}, stream);
  if (access != Access::Read && (operand.is_dense || (operand.side == Side::Host && stream)))
    checked->before_write(operand.side, operand.range);
}

}  // namespace

ScopedAccess::ScopedAccess(std::string_view operation, std::span<const Operand> operands, Access access,
                           const StreamsBySide& streams, std::vector<AccessGuard>* storage)
    : runtime_(runtime()), access_(access), storage_(storage) {
  if (storage != nullptr) other_guards_.swap(*storage);
  if (runtime_.config.check) [[unlikely]] {
    own_kernels_site = known_site({});
    protect_checked_blocks();
  }
  if (streams.device.captured) [[unlikely]] {
    for (const Operand& operand : operands) {
      runtime_.captured_accesses.add(operation, {.part = operand.block_range(),
                                                 .side = operand.side,
                                                 .access = operand.access_in(access),
                                                 .is_sync = operand.is_sync_destination,
                                                 .written = operand.written});
    }
    return;
  }
  if (!runtime_.backend->traits().discrete) return;
  if (access != Access::Read) operands_ = operands;
  if (runtime_.config.check && streams.host) [[unlikely]] {
    checked_host_stream_ = streams.host;
  }

  // In an untracked block, the first array of a field records the writes to all of that field's arrays.
  const Operand* first_of_field = nullptr;
  for (const Operand& operand : operands) {
    const BlockView& block = operand.block;
    if (!block || (first_of_field != nullptr && block.record == first_of_field->block.record &&
                   operand.written.bytes == first_of_field->written.bytes)) {
      continue;
    }
    const StreamRef& stream = operand.side == Side::Host ? streams.host : streams.device;
    if (stream) block.record->note_work_on(stream.id);
    if (block.one_sided()) continue;
    runtime_.members.update_before_own_access(operation, operand.side, operand.access_in(access),
                                              operand.block_range());
    AccessGuard guard;  // It locks the block when it ends, so it is declared outside the lock's scope.
    {
      LockedBlock locked(block);
      guard = begin(locked, operand, stream);
      if (locked.checks() != nullptr) [[unlikely]] {
        check_operand(locked, operation, operand, operand.access_in(access), stream);
      }
      first_of_field = locked.hazards() == nullptr && operand.written.bytes != nullptr ? &operand : nullptr;
    }
    if (guard.data() == nullptr) continue;
    (first_guard_.data() == nullptr ? first_guard_ : other_guards_.emplace_back()) = std::move(guard);
  }
}

/// Returns an empty guard if no later access or eviction has to wait for the work.
AccessGuard ScopedAccess::begin(LockedBlock& locked, const Operand& operand, const StreamRef& stream) const {
  const bool on_device = operand.side == Side::Device;
  const Access access = operand.access_in(access_);
  runtime_.accesses.prepare_if_tracked(locked, operand.side, operand.range, access, stream);
  if (on_device && locked.block.device != operand.block.device) {
    throw InvalidPointer(fmt::format("twinmem: the mirror of {} was evicted; keep its DeviceAccess alive",
                                     runtime_.blocks.queries().describe(locked.block)));
  }
  if (access == Access::ReadWrite)
    runtime_.accesses.record_write(locked, operand.side, operand.range, operand.written);
  if (locked.hazards() == nullptr) return {};
  const bool can_be_evicted = on_device && locked.block.placement.mirror == Mirror::Evictable;
  if (!stream && !can_be_evicted) return {};
  return TrackedAccesses::open(locked, operand.side, operand.range, access, stream);
}

void ScopedAccess::tell_check_mode_of_host_writes() const noexcept {
  or_warn("check mode", [&] {
    for (const Operand& operand : operands_) {
      // A copy to pageable memory has finished when its call returns.
      if (!operand.block || operand.block.one_sided() || operand.side != Side::Host || operand.is_input ||
          operand.range.size() == 0 || operand.block.placement.host_memory != HostMemory::Pinned) {
        continue;
      }
      const std::shared_ptr<SyncObserver> checked = LockedBlock(operand.block).checked_syncs();
      if (checked) checked->after_queued_write(operand.range, operand.is_dense, *checked_host_stream_);
    }
  });
}

void ScopedAccess::commit() const {
  for (const Operand& operand : operands_) {
    if (!operand.block || operand.block.one_sided() || operand.is_input) continue;
    const LockedBlock locked(operand.block);
    if (operand.is_sync_destination) {
      locked.mark_synced(operand.range);
      continue;
    }
    runtime_.accesses.record_write(locked, operand.side, operand.range, operand.written);
  }
}

}  // namespace twinmem::detail
