#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "blocks/blocks.hpp"
#include "diagnostics/paint.hpp"

namespace twinmem::detail {

class Watch;

/// Check mode: it knows every watched address, answers faults, and holds released memory back for a while so
/// that its use can be seen. There is one in a process.
///
/// Its lock guards every watch's protection. Nothing faults or waits while holding it.
class Checker {
 public:
  using Lock = std::unique_lock<std::mutex>;

  Checker(Streams& streams, Pools& pools, Blocks& blocks, Copier& copier);

  Lock lock() { return Lock(mutex_); }
  Streams& streams() const { return streams_; }
  Painter& painter() { return painter_; }

  // These need the lock.
  void enter(const std::byte* first, std::size_t bytes, std::shared_ptr<Watch> watch);
  void leave(const std::byte* first, const Watch& watch) noexcept;

  /// Keeps a released block's memory from the pools.
  void hold(std::shared_ptr<Watch> watch, const Remains& remains);
  void flush_released() noexcept { let_go(0, 0); }
  std::string describe_released(const void* ptr);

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
  std::mutex mutex_;
  std::map<const std::byte*, Entry, std::less<>> watched_;
  std::vector<std::shared_ptr<Watch>> opened_;  // under a permit
  std::deque<Released> released_;
  std::size_t released_bytes_ = 0;
};

}  // namespace twinmem::detail
