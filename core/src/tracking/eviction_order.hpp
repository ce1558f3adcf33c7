#pragma once

#include <list>
#include <mutex>

#include "base/locks.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {

/// The evictable mirrors that hold device memory, least recently used first. Thread-safe.
class EvictionOrder {
 public:
  /// A place in the list, for as long as it lives.
  class Entry {
   public:
    Entry(EvictionOrder& order, const BlockView& block);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    /// Makes it the most recently used. While in use it is never offered.
    void touch(bool in_use) noexcept;

   private:
    EvictionOrder& order_;
    std::list<BlockView>* list_;
    std::list<BlockView>::iterator position_;
  };

  /// The best mirror to drop on `device`, with its record's lock taken; empty if all are in use.
  BlockView lock_oldest(int device);

 private:
  Mutex<LockRank::Leaf> mutex_;
  std::list<BlockView> idle_;
  std::list<BlockView> in_use_;
};

}  // namespace twinmem::detail
