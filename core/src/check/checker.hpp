#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/locks.hpp"
#include "blocks/blocks.hpp"
#include "check/fill_patterns.hpp"

namespace twinmem::detail {

class CheckedBlock;

/// Runs check mode. It finds the checked block at an address, handles page faults, and quarantines released
/// memory for a while, so that a use after release can be seen. A process has one `Checker`.
///
/// Its lock guards the page protection of every block. No code faults or waits while it holds that lock.
class Checker {
 public:
  using Lock = std::unique_lock<Mutex<LockRank::Checker>>;

  Checker(Streams& streams, Reclaimer& reclaimer, ScratchAllocator& scratch, Blocks& blocks, Copier& copier);

  Lock lock() { return Lock(mutex_); }
  Streams& streams() const { return streams_; }
  FillPatterns& patterns() { return patterns_; }

  // These two calls need the lock.
  void add_range(const std::byte* first, std::size_t bytes, std::shared_ptr<CheckedBlock> checked);
  void remove_range(const std::byte* first, const CheckedBlock& checked) noexcept;

  /// Returns true if it keeps the released block's memory, which it later gives back to the pools itself.
  bool quarantine(const std::shared_ptr<CheckedBlock>& checked, const ReleasedBlock& released,
                  const StreamRef& last_use) noexcept;
  void flush_released() noexcept { shrink_quarantine(0, 0); }
  std::string describe_released(const void* ptr);

  /// Unprotects the blocks that have pending copies, until the protection bypass ends. Host work on a stream
  /// may use such a block before the copy runs, and a system call would then fail rather than fault.
  void bypass_pending_copies() noexcept;

  /// Warns of writes beyond either end of any live block.
  void check_all_margins(bool device_too);

 private:
  struct Entry {
    std::size_t bytes;
    std::shared_ptr<CheckedBlock> checked;
  };
  struct Quarantined {
    std::shared_ptr<CheckedBlock> checked;
    ReleasedBlock released;
  };

  static bool on_fault(const void* address, const void* code) noexcept;
  static void end_bypass() noexcept;
  std::shared_ptr<CheckedBlock> find(const void* ptr) const;
  void shrink_quarantine(std::size_t most_blocks, std::size_t most_bytes) noexcept;

  Streams& streams_;
  Blocks& blocks_;
  FillPatterns patterns_;
  Mutex<LockRank::Checker> mutex_;
  std::map<const std::byte*, Entry, std::less<>> ranges_;
  // These are unprotected until the protection bypass ends.
  std::vector<std::shared_ptr<CheckedBlock>> bypassed_;
  std::deque<Quarantined> quarantine_;
  std::size_t quarantined_bytes_ = 0;
  std::atomic<std::size_t> held_back_ = 0;  // It counts released blocks that no pool has got back yet.
};

}  // namespace twinmem::detail
