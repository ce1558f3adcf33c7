#pragma once

#include <atomic>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include <twinmem/types.hpp>

#include "base/locks.hpp"
#include "registry/block_view.hpp"
#include "registry/page_map.hpp"
#include "streams/streams.hpp"

namespace twinmem::detail {

struct Extent;
class PoolSet;
class BlockObserver;

/// What the layers above keep for a block beyond a few bits. It goes when the block does.
class BlockState {
 public:
  BlockState() = default;
  BlockState(const BlockState&) = delete;
  BlockState& operator=(const BlockState&) = delete;
  virtual ~BlockState() = default;
};

/// What sets a block apart from a plain pooled one. Any of them takes its release off the fast path.
struct Marks {
  bool adopted : 1 = false;
  bool noticed : 1 = false;     ///< adopted on behalf of an allocator that frees it only when it is idle
  bool loose_tail : 1 = false;  ///< its last `loose_tail_bytes` may not be its own

  bool apart : 1 = false;  ///< from a named pool or from none, or its memory goes to a graph
  bool owned : 1 = false;  ///< only its owner may release it
  bool advised : 1 = false;

  bool guarded : 1 = false;  ///< its pooled sides have margins
  bool observed : 1 = false;

  bool any() const { return adopted || apart || owned || advised || guarded || observed; }
};

/// One block. Records are reused but never freed.
///
/// The first 32 bytes are a sequence lock: `version` is odd while the block lives, and the other fields
/// change only while it is even, except that `device` comes and goes with a lazy mirror.
struct alignas(32) Record {
  std::atomic<std::uint32_t> version = 0;
  std::atomic<std::uint32_t> placement = 0;
  std::atomic<std::byte*> host = nullptr;
  std::atomic<std::byte*> device = nullptr;
  std::atomic<std::size_t> bytes = 0;

  // Guarded by the allocator's lock.
  Extent* host_extent = nullptr;  ///< null if the side is missing, or the user's
  Extent* device_extent = nullptr;
  PoolSet* pools = nullptr;
  std::unique_ptr<std::string> label;  ///< kept for its capacity when the record is reused
  std::uint8_t alignment_log2 = 0;
  Marks marks;

  // Guarded by `lock`, which is taken before the allocator's. One-sided blocks need none.
  SpinLock<LockRank::Record> lock;
  bool uploaded = false;  ///< without a `state`, all bytes are stale on the device, or none
  /// Fixed. It has cache lines to itself, and may be released into a `StreamCache` without the allocator's
  /// lock.
  bool isolated = false;
  std::uint16_t born =
      0;  ///< the low bits of how many blocks had been published before it; under the allocator's lock
  std::unique_ptr<BlockState> state;

  /// Set once under the allocator's lock, and cleared under both. The record owns it.
  std::atomic<BlockObserver*> observer = nullptr;

  /// Where the library's own work on the block may still be running.
  std::atomic<StreamId> busy_on = no_stream;

  void note_work_on(StreamId stream) noexcept {
    StreamId seen = busy_on.load(std::memory_order_relaxed);
    if (seen == stream || (seen == no_stream && busy_on.compare_exchange_strong(seen, stream))) return;
    busy_on.store(any_stream, std::memory_order_relaxed);
  }

  /// Ends the block of that version, unless another thread has. All but isolated records need the allocator's
  /// lock.
  bool end(std::uint32_t live_version) noexcept {
    if (isolated) return version.compare_exchange_strong(live_version, live_version + 1);
    if (version.load(std::memory_order_relaxed) != live_version) return false;
    version.store(live_version + 1, std::memory_order_release);
    return true;
  }

  /// If the record is not live, or changed while it was read, the view is false and holds no address.
  BlockView view() noexcept {
    constexpr auto acquire = std::memory_order_acquire;
    const std::uint32_t before = version.load(acquire);
    const Placement seen_placement = Placement::unpacked(placement.load(acquire));
    std::byte* const seen_host = host.load(acquire);
    std::byte* const seen_device = device.load(acquire);
    const std::size_t seen_bytes = bytes.load(acquire);
    const bool sound = before % 2 == 1 && version.load(acquire) == before;
    return {sound ? this : nullptr, before, seen_placement, seen_host, seen_device, sound ? seen_bytes : 0};
  }
};

/// False once the block has been released or resized.
inline bool is_live(const BlockView& block) noexcept {
  return block.record->version.load(std::memory_order_acquire) == block.version;
}

}  // namespace twinmem::detail
