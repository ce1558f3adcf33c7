#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <twinmem/access.hpp>
#include <twinmem/export.hpp>

#include "backend/stream_ref.hpp"
#include "tracking/operand.hpp"

namespace twinmem::detail {

class LockedBlock;
class Runtime;

/// Declares twinmem's own use of a user's memory, such as a copy, a fill, a message or an exchange. Construct
/// it, submit the work, and call `commit`.
///
/// If an operand has had a tracked access, the constructor copies its stale bytes and orders the stream after
/// conflicting work. Later accesses then wait for the work that is submitted while this object lives. Nothing
/// is copied for an untracked operand, but a write to it is still recorded. With no stream, the work must
/// have finished before this object is destroyed.
///
/// If the stream is being captured, a `Graph` does all of that at each launch instead. In a capture that the
/// program has begun itself, the constructor throws `Error` for a tracked block.
///
/// `operation` names the user's call in error messages. The operands must outlive this object.
class TWINMEM_EXPORT ScopedAccess {
 public:
  /// Gives the stream of the work on each side. An empty one means that the calling thread does that work, or
  /// waits for it.
  struct StreamsBySide {
    StreamRef host;
    StreamRef device;
  };

  ScopedAccess(std::string_view operation, const Operand& operand, Access access, const StreamRef& stream)
      : ScopedAccess(operation, {&operand, 1}, access, {stream, stream}) {}
  ScopedAccess(std::string_view, const Operand&&, Access, const StreamRef&) = delete;
  /// Locks an untracked block only once for all the consecutive arrays of a field, which may be thousands. A
  /// caller that repeats the access can lend an empty `storage`, whose capacity then saves an allocation.
  ScopedAccess(std::string_view operation, std::span<const Operand> operands, Access access,
               const StreamsBySide& streams, std::vector<AccessGuard>* storage = nullptr);
  ScopedAccess(const ScopedAccess&) = delete;
  ScopedAccess& operator=(const ScopedAccess&) = delete;
  ~ScopedAccess() {
    if (checked_host_stream_) [[unlikely]] {
      tell_check_mode_of_host_writes();
    }
    other_guards_.clear();
    if (storage_ != nullptr) storage_->swap(other_guards_);
  }

  /// Records that the work has been submitted. A `Write` counts only from this call, so the old values stay
  /// current if submitting fails. A `Read` or a `ReadWrite` counts from the start, and needs no `commit`.
  void commit() const;

 private:
  AccessGuard begin(LockedBlock& locked, const Operand& operand, const StreamRef& stream) const;
  void tell_check_mode_of_host_writes() const noexcept;

  Runtime& runtime_;
  std::span<const Operand> operands_;  // It is empty if `commit` has nothing to record.
  Access access_;
  AccessGuard first_guard_;  // A single operand needs no allocation.
  std::vector<AccessGuard> other_guards_;
  std::vector<AccessGuard>* storage_;
  // It is set only in check mode, if a stream does the work on the host side.
  std::optional<StreamRef> checked_host_stream_;
};

}  // namespace twinmem::detail
