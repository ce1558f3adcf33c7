#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "base/object_pool.hpp"
#include "registry/address_index.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {

/// Holds the records of the live blocks, and their totals. Lookups are safe at any time, and all other calls
/// need the allocator's lock.
class Registry {
 public:
  BlockView find(const void* ptr) const noexcept { return index_.find(ptr); }
  std::size_t count() const noexcept { return count_; }

  /// Returns a hint for `AddressIndex::visit`. A temporary is usually the newest block, and is found without
  /// the page map.
  Record* hint_for_release(const void* ptr) const noexcept {
    Record* const newest = newest_.load(std::memory_order_acquire);
    const bool is_newest = newest != nullptr && newest->version.load(std::memory_order_acquire) % 2 == 1 &&
                           newest->device.load(std::memory_order_acquire) == ptr;
    return is_newest ? newest : index_.pages().find(address_of(ptr));
  }

  AddressIndex& index() { return index_; }
  const AddressIndex& index() const { return index_; }

  /// Returns a record that lookups cannot see yet. The caller must publish or discard it.
  Record& new_record(std::string_view label) {
    reserve_record(label);
    return take_reserved_record();
  }
  /// These two do the work of `new_record`. Only the first can fail, and it need not be undone.
  void reserve_record(std::string_view label) {
    Record& record = records_.next();
    if (!label.empty()) {
      set_label(record, label);
    } else if (record.label) {
      record.label->clear();
    }
  }
  Record& take_reserved_record() noexcept { return records_.take_next(); }
  void discard(Record& record) noexcept { records_.give(record); }

  void publish(Record& record, const BlockView& block) noexcept {
    constexpr auto release = std::memory_order_release;
    record.placement.store(block.placement.packed(), release);
    record.host.store(block.host, release);
    record.device.store(block.device, release);
    record.bytes.store(block.bytes, release);
    record.version.store(record.version.load(std::memory_order_relaxed) + 1, release);
    record.serial = published_++;
    newest_.store(&record, release);
    ++count_;
    add_live(copies(block) * block.bytes);
  }

  /// Removes a block from the totals, after `Record::end`.
  void remove(const BlockView& block) noexcept {
    live_bytes_ -= copies(block) * block.bytes;
    recycle(*block.record);
  }
  /// Returns true if at most 64 blocks have been published since this one, as is usual for a temporary.
  bool is_recent(const Record& record) const noexcept {
    return static_cast<std::uint16_t>(published_ - record.serial) <= 64;
  }

  // These three serve `StreamCaches`, whose cached blocks stay in the totals.

  /// Moves a block that has been ended to a cacheable record, which it returns. If it throws, nothing has
  /// changed.
  Record& make_cacheable(Record& ended);
  void take_back_credit(std::size_t bytes) noexcept { live_bytes_ -= bytes; }
  void recycle(Record& ended) noexcept {
    --count_;
    (ended.cacheable ? cacheable_.give(static_cast<CacheableRecord&>(ended))
                     : records_.give(ended));  // NOLINT(*-downcast)
  }

  /// Sets a block's mirror. Null removes the mirror.
  void set_mirror(const BlockView& block, std::byte* device) noexcept;

  /// Shortens a block by its uncertain bytes, which have turned out to belong to another allocation.
  void drop_uncertain_bytes(const BlockView& block) noexcept;

  std::size_t live_bytes() const { return live_bytes_; }
  std::size_t peak_bytes() const { return peak_bytes_; }

  void for_each(const std::function<void(const BlockView&)>& visit);

  static std::string_view label(const BlockView& block);
  /// Returns text such as "'pressure' (8 MiB at 0x7f...)".
  static std::string describe(const BlockView& block);
  /// Describes the largest live blocks that `wanted` accepts. The text is empty if there are none.
  std::string largest(const std::function<bool(const BlockView&)>& wanted);

  /// Returns the number of separate copies of its bytes that a block has.
  static std::size_t copies(const BlockView& block) {
    return block.host == nullptr || block.device == nullptr || block.one_address() ? 1 : 2;
  }

  /// Returns true if the totals are those of the live blocks, and lookups find both ends of each.
  bool is_consistent();

 private:
  static void set_label(Record& record, std::string_view label);

  /// It fills two cache lines, since processors fetch them in pairs.
  struct alignas(128) CacheableRecord : Record {
    CacheableRecord() { cacheable = true; }
  };

  void add_live(std::size_t bytes) noexcept {
    live_bytes_ += bytes;
    peak_bytes_ = std::max(peak_bytes_, live_bytes_);
  }

  AddressIndex index_;
  alignas(64) ObjectPool<Record> records_;  // This is off the cache line that lookups read.
  std::atomic<Record*> newest_ = nullptr;
  std::size_t count_ = 0;
  std::uint16_t published_ = 0;
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
  ObjectPool<CacheableRecord> cacheable_;
};

}  // namespace twinmem::detail
