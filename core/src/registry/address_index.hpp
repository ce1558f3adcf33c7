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
  BlockView find(const void* ptr) const noexcept {
    if (const BlockView block = holding(pages_.fine(address_of(ptr)), ptr)) [[likely]] {
      return block;
    }
    return find_slowly(ptr);
  }

  /// The pools map their own memory.
  PageMap& pages() { return pages_; }

  // Writers exclude each other and the pools.

  /// The record of a range from outside the pools that overlaps this one, if any.
  Record* foreign_overlap(const void* first, std::size_t bytes) const;
  void insert_foreign(const void* first, std::size_t bytes, Record& record);
  void erase_foreign(const void* first, const Record& record) noexcept;

 private:
  struct Foreign {
    std::uintptr_t end;
    Record* record;
  };

  static BlockView holding(Record* record, const void* ptr) noexcept {
    if (record == nullptr) return {};
    const BlockView block = record->view();
    return block.on_host(ptr) || block.on_device(ptr) ? block : BlockView{};
  }
  BlockView find_slowly(const void* ptr) const noexcept;

  PageMap pages_;
  std::atomic<bool> any_foreign_ = false;
  mutable std::shared_mutex mutex_;
  std::map<std::uintptr_t, Foreign> foreign_;
};

}  // namespace twinmem::detail
