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
#include "check/paint.hpp"

namespace twinmem::detail {

class Watch;

/// Check mode: it knows every watched address, answers faults, and holds released memory back for a while so
/// that its use can be seen. There is one in a process.
///
/// Its lock guards every watch's protection. Nothing faults or waits while holding it.
class Checker {
 public:
  using Lock = std::unique_lock<Mutex<LockRank::Checker>>;

  Checker(Streams& streams, Reclaimer& reclaimer, ScratchSource& scratch, Blocks& blocks, Copier& copier);

  Lock lock() { return Lock(mutex_); }
  Streams& streams() const { return streams_; }
  Painter& painter() { return painter_; }

  // These need the lock.
  void enter(const std::byte* first, std::size_t bytes, std::shared_ptr<Watch> watch);
  void leave(const std::byte* first, const Watch& watch) noexcept;

  /// True if it keeps a released block's memory from the pools.
  bool hold(const std::shared_ptr<Watch>& watch, const Remains& remains, const StreamRef& last_use) noexcept;
  void flush_released() noexcept { let_go(0, 0); }
  std::string describe_released(const void* ptr);

  /// Host work on a stream comes before the copies that are pending behind it, and a system call in it would
  /// fail rather than fault. Call it with a permit.
  void open_pending() noexcept;

  /// Looks for writes past the ends of every live block, and into released ones.
  void inspect_all(bool device_too);

 private:
  struct Entry {
    std::size_t bytes;
    std::shared_ptr<Watch> watch;
  };
  struct Released {
    std::shared_ptr<Watch> watch;
    Remains remains;
  };

  static bool on_fault(const void* address, const void* code) noexcept;
  static void close_opened() noexcept;
  std::shared_ptr<Watch> find(const void* ptr) const;
  void let_go(std::size_t most_blocks, std::size_t most_bytes) noexcept;

  Streams& streams_;
  Blocks& blocks_;
  Painter painter_;
  Mutex<LockRank::Checker> mutex_;
  std::map<const std::byte*, Entry, std::less<>> watched_;
  std::vector<std::shared_ptr<Watch>> opened_;  // under a permit
  std::deque<Released> released_;
  std::size_t released_bytes_ = 0;
  std::atomic<std::size_t> leaving_ = 0;  // released blocks that no pool has yet
};

}  // namespace twinmem::detail
