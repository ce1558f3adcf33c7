#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "base/recycler.hpp"
#include "registry/address_index.hpp"
#include "registry/record.hpp"

namespace twinmem::detail {

/// The live blocks and their totals. Lookups are safe at any time; the rest needs the allocator's lock.
class Registry {
 public:
  BlockView find(const void* ptr) const noexcept { return index_.find(ptr); }
  std::size_t count() const noexcept { return count_; }

  /// A hint for `AddressIndex::visit`. A temporary is the newest block, and is found without the page map.
  Record* hint_for_release(const void* ptr) const noexcept {
    Record* const newest = newest_.load(std::memory_order_acquire);
    const bool is_newest = newest != nullptr && newest->version.load(std::memory_order_acquire) % 2 == 1 &&
                           newest->device.load(std::memory_order_acquire) == ptr;
    return is_newest ? newest : index_.pages().find(address_of(ptr));
  }

  AddressIndex& index() { return index_; }
  const AddressIndex& index() const { return index_; }

  /// A record that lookups cannot see yet. Either publish or discard it.
  Record& draft(std::string_view label) {
    prepare_draft(label);
    return take_draft();
  }
  /// `draft` in two steps, of which only the first can fail, and it changes nothing that matters.
  void prepare_draft(std::string_view label) {
    Record& record = records_.next();
    if (!label.empty()) {
      set_label(record, label);
    } else if (record.label) {
      record.label->clear();
    }
  }
  Record& take_draft() noexcept { return records_.take_next(); }
  void discard(Record& record) noexcept { records_.give(record); }

  void publish(Record& record, const BlockView& block) noexcept {
    constexpr auto release = std::memory_order_release;
    record.placement.store(block.placement.packed(), release);
    record.host.store(block.host, release);
    record.device.store(block.device, release);
    record.bytes.store(block.bytes, release);
    record.version.store(record.version.load(std::memory_order_relaxed) + 1, release);
    record.born = published_++;
    newest_.store(&record, release);
    ++count_;
    add_live(copies(block) * block.bytes);
  }

  /// Its record has been ended.
  void withdraw(const BlockView& block) noexcept {
    live_bytes_ -= copies(block) * block.bytes;
    give_up(*block.record);
  }
  /// Whether few blocks have been made since this one, as is so when a temporary ends.
  bool young(const Record& record) const noexcept {
    return static_cast<std::uint16_t>(published_ - record.born) <= 64;
  }

  // For `StreamCaches`, whose idle blocks stay in the totals until they say otherwise.

  /// Moves a block that has been ended to an isolated record, which is returned. Throws only before it
  /// changes anything.
  Record& isolate(Record& ended);
  void take_back_credit(std::size_t bytes) noexcept { live_bytes_ -= bytes; }
  void give_up(Record& ended) noexcept {
    --count_;
    (ended.isolated ? isolated_.give(static_cast<IsolatedRecord&>(ended))
                    : records_.give(ended));  // NOLINT(*-downcast)
  }

  /// Gives a lazy block its mirror, or with null takes it away.
  void set_mirror(const BlockView& block, std::byte* device) noexcept;

  void drop_loose_tail(const BlockView& block) noexcept;

  std::size_t live_bytes() const { return live_bytes_; }
  std::size_t peak_bytes() const { return peak_bytes_; }

  void for_each(const std::function<void(const BlockView&)>& visit);

  static std::string_view label(const BlockView& block);
  static void set_label(Record& record, std::string_view label);
  /// "'pressure' (8 MiB at 0x7f...)".
  static std::string describe(const BlockView& block);
  /// The largest live blocks that `wanted` accepts, as text; empty if there are none.
  std::string largest(const std::function<bool(const BlockView&)>& wanted);

  static std::size_t copies(const BlockView& block) {
    return block.host == nullptr || block.device == nullptr || block.one_address() ? 1 : 2;
  }

  /// Whether the totals are those of the live blocks, and lookups find both ends of each.
  bool valid();

 private:
  /// Two lines, since processors fetch them in pairs.
  struct alignas(128) IsolatedRecord : Record {
    IsolatedRecord() { isolated = true; }
  };

  void add_live(std::size_t bytes) noexcept {
    live_bytes_ += bytes;
    peak_bytes_ = std::max(peak_bytes_, live_bytes_);
  }

  AddressIndex index_;
  alignas(64) Recycler<Record> records_;  // off the line that lookups read
  std::atomic<Record*> newest_ = nullptr;
  std::size_t count_ = 0;
  std::uint16_t published_ = 0;
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
  Recycler<IsolatedRecord> isolated_;
};

}  // namespace twinmem::detail
