#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <shared_mutex>

#include "registry/page_map.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {

/// Finds the block that holds an address. Memory from outside the pools is also kept in an ordered index,
/// since it may share a page with other memory. Only a lookup in that index takes a lock.
class AddressIndex {
 public:
  /// Calls `found(block)` or `missing()`. Giving each outcome its own code keeps the view in registers.
  template <class Found, class Missing>
  [[gnu::always_inline]] auto visit(const void* ptr, const Found& found, const Missing& missing) const {
    return visit(ptr, pages_.find(address_of(ptr)), found, missing);
  }
  /// `hint` is the page map's record for `ptr`, or the one that is known to hold it.
  template <class Found, class Missing>
  [[gnu::always_inline]] auto visit(const void* ptr, Record* hint, const Found& found,
                                    const Missing& missing) const {
    if (hint == nullptr) return missing();
    const BlockView block = hint->view();
    if (block.on_host(ptr) || block.on_device(ptr)) [[likely]] {
      return found(block);
    }
    // A page with an adopted array on it always has a hint, even if that names a neighbour.
    const BlockView shared = find_unpooled(ptr);
    return shared ? found(shared) : missing();
  }

  BlockView find(const void* ptr) const noexcept {
    return visit(ptr, [](const BlockView& block) { return block; }, [] { return BlockView{}; });
  }

  /// Returns the page map, in which the pools enter their own memory.
  PageMap& pages() { return pages_; }
  const PageMap& pages() const { return pages_; }

  // The caller of these functions must hold the allocator's lock.

  /// Returns the record of a range from outside the pools that overlaps this one, or null.
  Record* unpooled_overlap(const void* first, std::size_t bytes) const;
  void insert_unpooled(const void* first, std::size_t bytes, Record& record);
  void shorten_unpooled(const void* first, std::size_t bytes) noexcept;
  void erase_unpooled(const void* first, const Record& record) noexcept;

 private:
  struct Unpooled {
    std::uintptr_t end;
    Record* record;
  };

  TWINMEM_EXPORT BlockView find_unpooled(const void* ptr) const noexcept;

  PageMap pages_;
  std::atomic<bool> any_unpooled_ = false;
  mutable std::shared_mutex mutex_;
  std::map<std::uintptr_t, Unpooled> unpooled_;
};

}  // namespace twinmem::detail
