#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>

#include "base/locks.hpp"
#include "registry/block_view.hpp"
#include "tracking/residency_pin.hpp"

namespace twinmem::detail {

/// The blocks that twinmem has entered in the tables of OpenACC or OpenMP. Thread-safe.
class Presences {
 public:
  struct Entry {
    std::unique_ptr<ResidencyPin> hold;
    std::function<void()> unmap;
  };

  /// If it throws, `entry` is as it was.
  void add(const BlockView& block, Entry& entry);
  /// Takes the block out of every table. No lock may be held, since those runtimes may call twinmem.
  void end(const BlockView& block) noexcept;

 private:
  Mutex<LockRank::Leaf> mutex_;
  std::atomic<bool> any_ = false;
  std::multimap<const Record*, Entry> entries_;
};

}  // namespace twinmem::detail
