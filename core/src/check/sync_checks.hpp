#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "check/checker.hpp"
#include "check/fault_checks.hpp"
#include "check/sync_state.hpp"
#include "registry/observer.hpp"

namespace twinmem::detail {

/// Follows twinmem's own calls on a block with two sides, and reports the syncs and reads that are wrong. Its
/// `FaultChecks` handle the program's own accesses. The class is thread-safe, and does nothing after `stop`.
class SyncChecks final : public SyncObserver, public std::enable_shared_from_this<SyncChecks> {
 public:
  SyncChecks(Checker& checker, const SyncState::Block& block);
  /// Unprotects both sides, which may then be freed.
  void stop() noexcept { state_->stop(); }

  const std::shared_ptr<FaultChecks>& faults() const { return faults_; }

  /// Waits for `last_use`, and returns the mistake that a read of a stale word of the host side would be.
  std::optional<Mistake> first_stale_on_host(const StreamRef& last_use);

  // Each `begin_copy` is followed by `submit_copy`, or by `remove_copy` if the copy has failed.

  std::uint64_t begin_copy(Side to, std::vector<Range> ranges, bool pageable, const StreamRef& stream);
  void submit_copy(std::uint64_t id, const StreamRef& stream);
  void remove_copy(std::uint64_t id) noexcept;

  void set_style(SyncStyle style) noexcept override;
  void before_read(const DeclaredRead& read, const StreamRef& stream) override;
  void before_write(Side side, const Range& range) override;
  void after_queued_write(const Range& range, bool every_byte, const StreamRef& stream) override;
  void before_tracked_download(const Range& range) override;
  void before_sync(Side to, std::span<const Range> ranges, const StreamRef& stream) override;
  void before_replay(Side to, std::span<const Range> ranges, const StreamRef& stream) override;
  void after_replay(Side to, std::span<const Range> ranges, bool checked, const StreamRef& stream) override;
  bool has_time_for_skipped_sync() override;
  void check_skipped_sync(Side to, const Range& range, CallSite site) override;
  void allow_loss(const Range& range) override;
  void forget(const Range& range) override;
  void set_ignored(const Range& range, bool ignored) override;
  void inherit(SyncObserver& old) override;

 private:
  using State = SyncState::Locked;

  void complete_copy(std::uint64_t id) noexcept;
  /// Calls `end` once `stream` has finished its present work, which writes the side `to`. If that is the
  /// host, check mode waits for no stream meanwhile, since its wait would hide a missing wait of the
  /// program's.
  void end_on_stream(Side to, const StreamRef& stream, std::function<void()> end);

  Checker& checker_;
  std::shared_ptr<SyncState> state_;
  std::shared_ptr<FaultChecks> faults_;
};

}  // namespace twinmem::detail
