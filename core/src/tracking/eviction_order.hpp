#pragma once

#include <list>
#include <mutex>

#include "base/locks.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {

/// Lists the evictable mirrors that hold device memory, least recently used first. The class is thread-safe.
class EvictionOrder {
 public:
  /// Keeps one mirror in the list for as long as it lives.
  class Entry {
   public:
    Entry(EvictionOrder& order, const BlockView& block);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    /// Moves the mirror to the end of the list. `lock_oldest` never returns a pinned mirror.
    void mark_recently_used(bool pinned) noexcept;

   private:
    EvictionOrder& order_;
    std::list<BlockView>* list_;
    std::list<BlockView>::iterator position_;
  };

  /// Returns the block to evict on `device`, with its record locked. The view is empty if all mirrors there
  /// are pinned.
  BlockView lock_oldest(int device);

 private:
  Mutex<LockRank::Leaf> mutex_;
  std::list<BlockView> unpinned_;
  std::list<BlockView> pinned_;
};

}  // namespace twinmem::detail
