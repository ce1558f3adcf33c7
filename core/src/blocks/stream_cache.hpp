#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>

#include "pool/size_class.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {

/// Keeps device blocks that were released on one stream, each with its memory, record and label. That stream
/// can allocate one again without the allocator's lock, and without writing anything that another stream's
/// thread reads.
///
/// The registry's count of live bytes is not written either. A cached block stays in that count, and its
/// bytes become this cache's credit. A block can be allocated from the cache only while there is credit for
/// it.
class alignas(128) StreamCache {
 public:
  static constexpr std::size_t capacity = 32;
  using Lock = SpinLock<LockRank::StreamCache>;

  /// Makes a cached block live, and returns its address. Returns null if no block suits.
  std::byte* allocate(std::size_t bytes, std::size_t alignment, int device, std::string_view label,
                      StreamId stream) noexcept {
    const Key key(bytes, alignment, device);
    if ((sizes_.load(std::memory_order_relaxed) & key.bit()) == 0) return nullptr;
    const std::scoped_lock held(lock_);
    if (credit_ < bytes) return nullptr;
    for (std::size_t i = count_; i-- > 0;) {
      Record& record = *entries_[i].record;
      if (entries_[i].key != key || (record.label ? *record.label : std::string_view()) != label) continue;
      if (i != --count_) entries_[i] = entries_[count_];
      credit_ -= bytes;
      // Work on the block's earlier use may still be running.
      record.busy_on.store(stream, std::memory_order_relaxed);
      record.bytes.store(bytes, std::memory_order_release);
      record.version.store(record.version.load(std::memory_order_relaxed) + 1, std::memory_order_release);
      return record.device.load(std::memory_order_relaxed);
    }
    sizes_.store(sizes_.load(std::memory_order_relaxed) & ~key.bit(), std::memory_order_relaxed);
    return nullptr;
  }

  /// Ends and caches the block at `ptr`, if the cacheable record holds it and it was used on this cache's
  /// stream alone. Returns false, and does nothing, if that is not so, or if the cache is full or closed.
  bool release(Record& record, const void* ptr, StreamId stream) noexcept {
    const std::scoped_lock held(lock_);
    const std::uint32_t version = record.version.load(std::memory_order_acquire);
    // The flags are read without the allocator's lock, since a thread that sets one either has the block to
    // itself or holds this cache's lock.
    if (closed_ || full() || version % 2 == 0 || record.busy_on.load(std::memory_order_relaxed) != stream ||
        record.device.load(std::memory_order_relaxed) != ptr || record.flags.special_memory ||
        record.flags.observed)
      return false;
    record.end(version);
    add(record);
    return true;
  }

  Lock& lock() { return lock_; }

  // The other functions need the cache's lock.

  bool full() const { return count_ == capacity; }
  /// `Record::end` must have been called.
  void add(Record& record) noexcept {
    const std::size_t bytes = record.bytes.load(std::memory_order_relaxed);
    const Key key(bytes, std::size_t{1} << record.alignment_log2,
                  Placement::unpacked(record.placement.load(std::memory_order_relaxed)).device_id);
    entries_[count_++] = {key, &record};
    credit_ += bytes;
    sizes_.store(sizes_.load(std::memory_order_relaxed) | key.bit(), std::memory_order_relaxed);
  }
  std::size_t give_up_credit() noexcept { return std::exchange(credit_, 0); }
  /// Passes each record to `give`, and empties the cache.
  template <class Give>
  void drain(const Give& give) noexcept {
    for (const Entry& entry : std::span(entries_).first(std::exchange(count_, 0))) give(*entry.record);
    sizes_.store(0, std::memory_order_relaxed);
  }
  /// Makes the cache refuse all later blocks.
  void close() noexcept { closed_ = true; }

 private:
  /// Two blocks are interchangeable if they have the same key and the same label.
  struct Key {
    std::size_t rounded_bytes;
    std::size_t alignment;
    int device;

    Key() : Key(1, 1, 0) {}
    Key(std::size_t bytes, std::size_t aligned_to, int on_device)
        : rounded_bytes(Request(bytes, aligned_to).bytes()), alignment(aligned_to), device(on_device) {}
    bool operator==(const Key&) const = default;
    /// Returns the key's bit in `sizes_`, from a multiplicative hash of the size.
    std::uint64_t bit() const { return std::uint64_t{1} << (rounded_bytes * 0x9e3779b97f4a7c15U >> 58U); }
  };

  struct Entry {
    Key key;
    Record* record;
  };

  // A size has its bit set from when it is cached until a search for it fails, so most misses take no lock.
  std::atomic<std::uint64_t> sizes_ = 0;
  Lock lock_;
  bool closed_ = false;
  std::size_t credit_ = 0;
  std::size_t count_ = 0;
  std::array<Entry, capacity> entries_ = {};
};

}  // namespace twinmem::detail
