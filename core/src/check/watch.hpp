#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/locks.hpp"
#include "base/naming.hpp"
#include "check/checker.hpp"
#include "check/pending_copies.hpp"
#include "check/protection.hpp"
#include "registry/observer.hpp"
#include "tracking/validity.hpp"

namespace twinmem::detail {

/// Check mode's knowledge of one block, from its allocation until its memory goes back to a pool.
///
/// Page protection catches accesses as they happen. Painted margins catch overruns, and a shadow of the host
/// side as it was last synced catches writes that tracking was not told of.
class Watch final : public BlockGuard, public std::enable_shared_from_this<Watch> {
 public:
  Watch(Checker& checker, const BlockView& block, Marks marks, std::size_t lead, std::string_view label,
        SourceLine site);

  /// Starts watching the sides that the block has, or its new mirror.
  void attach(const BlockView& block);
  void detach_mirror(const StreamRef& last_use) noexcept;
  /// False if nothing is left to watch. Otherwise the memory must be held until `finish`.
  bool release(const StreamRef& last_use) noexcept;
  void finish() noexcept;

  void follow(Validity& validity) noexcept override;
  void before_read(Side side, const Range& range, Validity& validity) override;
  void excuse(const Range& range) override;
  void wrote(Side side, const Range& range) override;
  void lose_sight() noexcept override;
  void expose() noexcept override;
  void abandon() noexcept override;

  // A copy is begun, and then either submitted or forgotten.
  std::uint64_t begin_copy(Side to, std::vector<Range> ranges, bool after_all_work);
  void submit_copy(std::uint64_t id, const StreamRef& stream);
  void forget_copy(std::uint64_t id) noexcept;

  void inspect_margins(bool device_too) noexcept;

  // These need the checker's lock.
  bool released() const { return released_; }
  bool copying() const { return !copies_.empty(); }
  bool protects(const void* address);
  /// False if it was open already.
  bool open_for_now() noexcept;
  void close_again() noexcept;
  /// Lets the access go ahead, and says what is wrong with it. Empty if nothing is any longer.
  std::string fault(const void* address);
  /// "byte 8 of 'u' (1 KiB, allocated at a.cpp:3)".
  std::string describe(const void* address) const;

 private:
  /// The host array or the mirror, with its margins.
  struct WatchedSide {
    WatchedSide(std::byte* memory, std::size_t bytes, std::size_t lead, std::optional<int> on,
                bool is_host_memory);

    std::byte* first;
    std::size_t margin;  ///< before it; zero if it is the user's, and has none
    std::size_t tail;
    std::optional<int> device;  ///< if the host cannot paint it
    std::optional<Protection> protection;
    std::array<bool, 2> overrun_reported = {};
  };

  std::string describe(std::ptrdiff_t offset) const;
  std::optional<WatchedSide>& side_at(const void* address);
  void add_side(Side side, std::byte* first, bool own);
  void drop_side(Side side) noexcept;
  /// Brings the protection of both sides up to date, or only that of some bytes on the host.
  void protect() noexcept;
  void protect_host(const Range& changed) noexcept;
  void complete_copy(std::uint64_t id) noexcept;
  std::array<Painter::Stripe, 2> margins(const WatchedSide& watched) const;
  void report_untold_write(const Range& range, Validity& validity);

  Checker& checker_;
  std::string label_;
  SourceLine site_;
  Placement placement_;
  std::size_t bytes_;
  std::size_t lead_;
  bool adopted_;
  bool mirrored_ = false;

  /// Held while the library reads or paints the sides, so that they cannot go meanwhile. Taken before the
  /// checker's.
  Mutex<LockRank::Painting> painting_;

  // Guarded by the checker's lock.
  std::array<std::optional<WatchedSide>, 2> sides_;  // by side
  RangeSet stale_;                                   // on the host
  RangeSet excused_;                                 // reported already, or being written by the library
  PendingCopies copies_;
  SourceLine made_stale_at_;
  bool open_ = false;
  bool exposed_ = false;
  bool abandoned_ = false;
  bool released_ = false;
  bool misuse_reported_ = false;

  Mutex<LockRank::Shadow> shadow_mutex_;  // taken before the checker's
  std::unique_ptr<std::byte, decltype(&std::free)> shadow_{nullptr, &std::free};
  RangeSet shadowed_;
  bool keeps_shadow_ = true;
};

}  // namespace twinmem::detail
