#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>

#include "comm/failure.hpp"
#include "services/failures.hpp"
#include "services/flags.hpp"
#include "services/sharing.hpp"
#include "transport/ipc_outboxes.hpp"

namespace twinmem::mpi::detail {

/// What a sender of plain `ipc` exchanges shares with its receivers.
struct SharedOutboxFlags {
  std::array<Flag, max_outboxes> packed;
  /// If not zero, the sender's device failed before it had packed the exchange with this value.
  Flag first_lost;

  static SharedOutboxFlags& in(const SharedPages& pages) {
    return *reinterpret_cast<SharedOutboxFlags*>(pages.data());
  }
};

/// One peer's flags, as a receiver sees them. A round's number is the value that its stream waits for, and
/// the round is wrong if the peer's device failed, so that the peer's host set the flag instead.
class PeerFlags final : public FallibleWork {
 public:
  PeerFlags(int rank, std::unique_ptr<SharedPages> pages);

  /// The step that makes a stream wait until the peer has packed that outbox.
  FlagStep wait_for(std::size_t outbox, Flag value);
  /// Unmaps the flags, once no stream waits for them.
  void close() noexcept;

  Outcome outcome_of(std::uint64_t round) const noexcept override;
  std::string_view cause() const noexcept override { return failure_.cause(); }
  [[noreturn]] void throw_failure() const override { throw PeerFailed(failure_); }

 private:
  Failure failure_;
  mutable std::mutex mutex_;
  std::unique_ptr<SharedPages> pages_;
  std::array<Flag, max_outboxes> awaited_ = {};  // the latest value, for each outbox
  std::size_t outboxes_used_ = 0;
  Flag first_lost_ = 0;  // as it was when the flags were unmapped
};

}  // namespace twinmem::mpi::detail
