#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/locks.hpp"
#include "base/naming.hpp"
#include "check/checker.hpp"
#include "check/host_shadow.hpp"
#include "check/page_protection.hpp"
#include "check/pending_copies.hpp"
#include "registry/observer.hpp"
#include "tracking/validity.hpp"

namespace twinmem::detail {

/// Holds check mode's state of one block, from its allocation until its memory goes back to a pool.
///
/// Page protection catches accesses as they happen. A fill pattern in the margins catches overruns, and a
/// shadow of the host side as it was last synced catches writes that tracking was not told of.
class CheckedBlock final : public BlockChecks, public std::enable_shared_from_this<CheckedBlock> {
 public:
  CheckedBlock(Checker& checker, const BlockView& block, BlockFlags flags, std::size_t front_margin,
               std::string_view label, SourceLine site);

  /// Starts checking the sides of a new block, or the new mirror of a block.
  void attach(const BlockView& block);
  void detach_mirror(const StreamRef& last_use) noexcept;
  /// Checks the margins of a released block, and protects its memory. Returns true if that memory should be
  /// quarantined until `finish`, which reports any write to it since the release.
  bool release(const StreamRef& last_use) noexcept;
  void finish() noexcept;

  void update_protection(Validity& validity) noexcept override;
  void before_read(Side side, const Range& range, Validity& validity) override;
  void allow_host_use(const Range& range) override;
  void wrote(Side side, const Range& range) override;
  void stop_comparing() noexcept override;
  void expose_to_host() noexcept override;
  void skip_checks_at_release() noexcept override;

  // Each `begin_copy` is followed by `submit_copy`, or by `remove_copy` if the copy has failed.
  std::uint64_t begin_copy(Side to, std::vector<Range> ranges, bool after_all_work);
  void submit_copy(std::uint64_t id, const StreamRef& stream);
  void remove_copy(std::uint64_t id) noexcept;

  void check_margins(bool device_too) noexcept;

  // The following calls need the checker's lock.
  bool released() const { return released_; }
  bool has_pending_copies() const { return !copies_.empty(); }
  bool protects(const void* address);
  /// Unprotects the block until `end_bypass`. Returns false if it was unprotected in that way already.
  bool begin_bypass() noexcept;
  void end_bypass() noexcept;
  /// Unprotects the page so that the faulting access can go ahead, and returns a warning about that access.
  /// The warning is empty if the access has become valid since the fault, or has been reported before.
  std::string handle_fault(const void* address);
  /// Returns a text such as "byte 8 of 'u' (1 KiB, allocated at a.cpp:3)".
  std::string describe(const void* address) const;

 private:
  /// Describes the host array or the mirror, with its margins.
  struct CheckedSide {
    CheckedSide(std::byte* memory, std::size_t bytes, std::size_t front_margin, std::optional<int> on,
                bool is_host_memory);

    std::byte* first;
    std::size_t margin;         ///< It is the margin before the array; an adopted array has none.
    std::size_t tail;           ///< It is the margin after the array.
    std::optional<int> device;  ///< It is set if only that device can write the memory.
    std::optional<PageProtection> protection;
    std::array<bool, 2> overrun_reported = {};
  };

  std::string describe(std::ptrdiff_t offset) const;
  std::optional<CheckedSide>& side_at(const void* address);
  void add_side(Side side, std::byte* first, bool own);
  void drop_side(Side side) noexcept;
  /// Brings the page protection of both sides up to date.
  void protect() noexcept;
  void protect_host(const Range& changed) noexcept;
  void complete_copy(std::uint64_t id) noexcept;
  std::array<FillPatterns::Pattern, 2> margins(const CheckedSide& checked) const;
  void report_untracked_write(const Range& range, Validity& validity);

  Checker& checker_;
  std::string label_;
  SourceLine site_;
  Placement placement_;
  std::size_t bytes_;
  std::size_t front_margin_;
  bool adopted_;
  std::size_t uncertain_bytes_;
  bool mirrored_ = false;

  /// This lock is held while check mode reads or fills the sides, so that they cannot be freed meanwhile. It
  /// is taken before the checker's lock.
  Mutex<LockRank::Margins> fill_mutex_;

  // The checker's lock guards the following members.
  std::array<std::optional<CheckedSide>, 2> sides_;
  RangeSet stale_;    // These bytes are stale on the host.
  RangeSet excused_;  // These have been reported already, or twinmem is writing them.
  PendingCopies copies_;
  SourceLine made_stale_at_;
  bool bypassed_ = false;
  bool exposed_ = false;
  bool abandoned_ = false;
  bool released_ = false;
  bool misuse_reported_ = false;

  HostShadow shadow_;
};

}  // namespace twinmem::detail
