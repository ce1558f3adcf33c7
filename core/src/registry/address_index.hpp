#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <shared_mutex>

#include "registry/page_map.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {

/// Finds the block that holds an address. Only adopted arrays that share a page with another need a lock.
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
    const BlockView shared = find_foreign(ptr);
    return shared ? found(shared) : missing();
  }

  BlockView find(const void* ptr) const noexcept {
    return visit(ptr, [](const BlockView& block) { return block; }, [] { return BlockView{}; });
  }

  /// The pools map their own memory.
  PageMap& pages() { return pages_; }
  const PageMap& pages() const { return pages_; }

  // Writers exclude each other and the pools.

  /// The record of a range from outside the pools that overlaps this one, if any.
  Record* foreign_overlap(const void* first, std::size_t bytes) const;
  void insert_foreign(const void* first, std::size_t bytes, Record& record);
  /// The same, inside a piece that a pool has handed out, whose pages keep their hints.
  void insert_in_piece(const void* first, std::size_t bytes, Record& record);
  void shorten_foreign(const void* first, std::size_t bytes) noexcept;
  void erase_foreign(const void* first, const Record& record) noexcept;

 private:
  struct Foreign {
    std::uintptr_t end;
    Record* record;
  };

  BlockView find_foreign(const void* ptr) const noexcept;

  PageMap pages_;
  std::atomic<bool> any_foreign_ = false;
  mutable std::shared_mutex mutex_;
  std::map<std::uintptr_t, Foreign> foreign_;
};

}  // namespace twinmem::detail
