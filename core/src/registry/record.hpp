#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include <twinmem/types.hpp>

#include "base/spin_lock.hpp"
#include "base/streams.hpp"
#include "registry/page_map.hpp"

namespace twinmem::detail {

struct Extent;

/// What kernels and copy engines can do with a host array.
enum class HostMemory : std::uint8_t {
  Pinned,  ///< by twinmem, for as long as the block lives
  Pageable,
  Unknown  ///< its owner, or MPI, may pin and unpin any part of it
};

/// What is fixed when a block is made; one word, so that a lookup reads it at once.
struct alignas(4) Nature {
  AllocKind kind;
  Mirror mirror;
  HostMemory host_memory;
  std::uint8_t device_id;
};

/// A consistent copy of what lookups read from a record.
struct BlockView {
  Record* record = nullptr;  ///< null if there is no such block
  std::uint32_t version = 0;
  Nature nature = {};
  std::byte* host = nullptr;
  std::byte* device = nullptr;
  std::size_t bytes = 0;

  explicit operator bool() const { return record != nullptr; }
  bool on_host(const void* ptr) const {
    return host != nullptr && address_of(ptr) - address_of(host) < bytes;
  }
  bool on_device(const void* ptr) const {
    return device != nullptr && address_of(ptr) - address_of(device) < bytes;
  }
  /// `ptr` is inside the block.
  std::size_t offset_of(const void* ptr) const {
    return address_of(ptr) - address_of(on_host(ptr) ? host : device);
  }
  bool one_sided() const { return nature.kind == AllocKind::Device || nature.kind == AllocKind::HostOnly; }
  bool one_address() const { return host == device; }
};

/// What the layers above keep for a block beyond a few bits. It goes when the block does.
class BlockState {
 public:
  BlockState() = default;
  BlockState(const BlockState&) = delete;
  BlockState& operator=(const BlockState&) = delete;
  virtual ~BlockState() = default;
};

/// One block. Records are reused but never freed.
///
/// The first 32 bytes are a sequence lock: `version` is odd while the block lives, and the other fields
/// change only while it is even, except that `device` comes and goes with a lazy mirror.
struct alignas(32) Record {
  std::atomic<std::uint32_t> version = 0;
  std::atomic<Nature> nature = Nature{};
  std::atomic<std::byte*> host = nullptr;
  std::atomic<std::byte*> device = nullptr;
  std::atomic<std::size_t> bytes = 0;

  const Slot self = this;  ///< the slot of memory that no pool owns

  // Guarded by the allocator's lock.
  Extent* host_extent = nullptr;  ///< null if the side is missing, or the user's
  Extent* device_extent = nullptr;
  std::unique_ptr<std::string> label;  ///< kept for its capacity when the record is reused
  std::uint8_t alignment_log2 = 0;
  bool adopted = false;

  // Guarded by `lock`, which is taken before the allocator's. One-sided blocks need none.
  SpinLock lock;
  bool uploaded = false;  ///< without a `state`, all bytes are stale on the device, or none
  std::unique_ptr<BlockState> state;

  /// Where the library's own work on the block may still be running.
  std::atomic<StreamId> busy_on = no_stream;

  void note_work_on(StreamId stream) noexcept {
    StreamId seen = busy_on.load(std::memory_order_relaxed);
    if (seen == stream || (seen == no_stream && busy_on.compare_exchange_strong(seen, stream))) return;
    busy_on.store(any_stream, std::memory_order_relaxed);
  }

  /// Empty if the record is not live, or changed while it was read.
  BlockView view() noexcept {
    constexpr auto acquire = std::memory_order_acquire;
    const BlockView seen = {this,
                            version.load(acquire),
                            nature.load(acquire),
                            host.load(acquire),
                            device.load(acquire),
                            bytes.load(acquire)};
    if (seen.version % 2 == 0 || version.load(acquire) != seen.version) return {};
    return seen;
  }
};

}  // namespace twinmem::detail
