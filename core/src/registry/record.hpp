#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include <twinmem/types.hpp>

#include "backend/stream_ref.hpp"
#include "base/interface.hpp"
#include "base/locks.hpp"
#include "registry/block_view.hpp"
#include "registry/page_map.hpp"

namespace twinmem::detail {

struct Extent;
class PoolSet;
class BlockObserver;

/// The base of what tracking keeps for a block. It is destroyed when the block is released.
class BlockState : public Interface {};

/// Says how a block differs from a plain pooled one. A block with any flag is released on a slower path.
struct BlockFlags {
  bool adopted : 1 = false;
  /// It was adopted on behalf of another allocator, which frees it only once the program's work on it is
  /// over.
  bool from_other_allocator : 1 = false;
  /// Its memory comes from a named pool or from no pool, or goes to a graph when the block is released.
  bool special_memory : 1 = false;
  /// The program cannot release it, since it belongs to a `Group` or another of twinmem's objects.
  bool owned : 1 = false;
  bool advised : 1 = false;
  bool has_margins : 1 = false;  ///< Check mode has put margins around its pooled sides.
  bool observed : 1 = false;
  /// The program did not name the kind, so a resize may make the block pageable. `any` ignores this flag.
  bool default_kind : 1 = false;
  /// This many bytes at the end of an adopted block may belong to a neighbouring allocation.
  std::uint8_t uncertain_bytes = 0;

  bool any() const { return any_but_observed() || observed; }
  bool any_but_observed() const { return adopted || special_memory || owned || advised || has_margins; }
};

/// Describes one block. Records are reused but never freed.
///
/// The first 32 bytes are a sequence lock. `version` is odd while the block lives, and the other fields
/// change only while it is even, except that `device` changes with a lazy or evictable mirror, and that
/// `bytes` shrinks when an adopted block's uncertain bytes are dropped.
struct alignas(32) Record {
  std::atomic<std::uint32_t> version = 0;
  std::atomic<std::uint32_t> placement = 0;
  std::atomic<std::byte*> host = nullptr;
  std::atomic<std::byte*> device = nullptr;
  std::atomic<std::size_t> bytes = 0;

  // The allocator's lock guards these members.
  Extent* host_extent = nullptr;  ///< A side's extent is null if the side is missing or adopted.
  Extent* device_extent = nullptr;
  PoolSet* pools = nullptr;
  std::unique_ptr<std::string> label;  ///< A reused record keeps the string for its capacity.
  std::uint16_t serial = 0;  ///< These are the low bits of the number of blocks published before it.
  std::uint8_t alignment_log2 = 0;
  BlockFlags flags;

  /// This never changes. Such a record shares no cache line, and its block may be released into a
  /// `StreamCache` without the allocator's lock.
  bool cacheable = false;

  // `lock` guards these members, and is taken before the allocator's lock. One-sided blocks do not need it.
  SpinLock<LockRank::Record> lock;
  /// Without a `state`, this says whether all bytes are current on the device, or none.
  bool uploaded = false;
  std::unique_ptr<BlockState> state;

  /// The record owns the observer. It is set under the allocator's lock, and cleared under both locks.
  std::atomic<BlockObserver*> observer = nullptr;

  /// twinmem's own work on the block may still be running on this stream, or on `any_stream`.
  std::atomic<StreamId> busy_on = no_stream;

  void note_work_on(StreamId stream) noexcept {
    StreamId seen = busy_on.load(std::memory_order_relaxed);
    if (seen == stream || (seen == no_stream && busy_on.compare_exchange_strong(seen, stream))) return;
    busy_on.store(any_stream, std::memory_order_relaxed);
  }

  /// Ends the block of that version, and returns false if another thread has done so. The caller must hold
  /// the allocator's lock or, if the block came from the cache of the stream `busy_on`, that cache's lock.
  bool end(std::uint32_t live_version) noexcept {
    if (version.load(std::memory_order_relaxed) != live_version) return false;
    version.store(live_version + 1, std::memory_order_release);
    return true;
  }

  /// Returns a view that is false and has no bytes if the block is not live, or changed while it was read.
  BlockView view() noexcept {
    constexpr auto acquire = std::memory_order_acquire;
    const std::uint32_t before = version.load(acquire);
    const Placement seen_placement = Placement::unpacked(placement.load(acquire));
    std::byte* const seen_host = host.load(acquire);
    std::byte* const seen_device = device.load(acquire);
    const std::size_t seen_bytes = bytes.load(acquire);
    const bool live = before % 2 == 1 && version.load(acquire) == before;
    return {live ? this : nullptr, before, seen_placement, seen_host, seen_device, live ? seen_bytes : 0};
  }
};

/// Returns false once the block has been released or resized.
inline bool is_live(const BlockView& block) noexcept {
  return block.record->version.load(std::memory_order_acquire) == block.version;
}

}  // namespace twinmem::detail
