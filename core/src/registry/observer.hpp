// Earlier layers tell diagnostics about blocks through these interfaces. A block that has no observer pays
// one load for them.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <twinmem/call_site.hpp>

#include "base/box.hpp"
#include "registry/record.hpp"
#include "streams/call_timer.hpp"

namespace twinmem::detail {

struct Range;
class Validity;

/// In check mode, at least this many bytes after a block's end must not be written.
inline constexpr std::size_t least_margin = 256;

/// Describes a block that has left the registry, and whose memory has not been deallocated yet.
struct ReleasedBlock {
  BlockView block;
  BlockFlags flags;
  PoolSet* pools;
  Extent* host_extent;
  Extent* device_extent;
  std::size_t front_margin;  ///< Each pooled side's allocation starts this many bytes before the side.
  bool worked_on;            ///< twinmem has put work on the block that may still be running.
};

/// Describes a copy between a block's sides, which covers either some ranges or a box.
struct Transfer {
  Side to;
  std::span<const Range> ranges;
  const BoxCopy* box;
  std::size_t bytes;
  bool batched;
  bool replayed = false;  ///< A graph that has just been launched makes the copy.
};

/// Check mode's interface to one block. All calls but the last two need the record's lock.
class BlockChecks : public Interface {
 public:
  /// Protects the pages that are stale. It must follow anything that may have changed which bytes are stale.
  virtual void update_protection(Validity& validity) noexcept = 0;
  /// Must be called before stale bytes are copied to `side` for a tracked read there.
  virtual void before_read(Side side, const Range& range, Validity& validity) = 0;
  /// Lets the host use these bytes until they are next copied, written or made stale.
  virtual void allow_host_use(const Range& range) = 0;
  /// Records that twinmem has written the range on that side.
  virtual void wrote(Side side, const Range& range) = 0;
  /// Stops comparing the sides, because a graph will copy between them without twinmem's knowledge.
  virtual void stop_comparing() noexcept = 0;
  /// Lets host code touch the device side.
  virtual void expose_to_host() noexcept = 0;
  /// Makes the block's release skip the checks that need the device.
  virtual void skip_checks_at_release() noexcept = 0;
};

/// Receives the events of one block.
class BlockObserver : public Interface {
 public:
  /// Stands for a transfer that is being submitted. If it is destroyed without `submitted`, the transfer
  /// failed.
  class Copying : public Interface {
   public:
    virtual void submitted() = 0;
  };

  /// Returns null outside check mode.
  virtual BlockChecks* checks() const noexcept = 0;
  /// Says how long the block's allocation or release took. The thread holds no lock of the block's.
  virtual void took(CallTime time) noexcept = 0;

  // These three need the record's lock.
  virtual std::unique_ptr<Copying> copying(const BlockView& block, const Transfer& transfer,
                                           const StreamRef& stream) = 0;
  virtual void mirror_attached(const BlockView& block) noexcept = 0;
  virtual void mirror_leaving(const BlockView& block, const StreamRef& last_use) noexcept = 0;

  /// Returns true if the observer keeps the memory in quarantine, and will deallocate it later.
  virtual bool ended(const ReleasedBlock& released, const StreamRef& last_use) noexcept = 0;
};

/// Makes an observer for each block.
class Observer : public Interface {
 public:
  /// `front_margin` is 0 unless the block's pooled sides have margins.
  virtual std::unique_ptr<BlockObserver> observe(const BlockView& block, BlockFlags flags,
                                                 std::size_t front_margin, std::string_view label,
                                                 CallSite site) = 0;
  /// Measures the copies of a batch that are about to be submitted together. Each block's observer has been
  /// told of its own part.
  virtual std::unique_ptr<BlockObserver::Copying> copying_batch(Side to, HostMemory host,
                                                                std::span<const Copy> copies,
                                                                const StreamRef& stream) = 0;
  /// Describes the released block that held `ptr`. The text is empty if no such block is remembered.
  virtual std::string describe_released(const void* ptr) = 0;
  /// Deallocates the memory that `BlockObserver::ended` has kept.
  virtual void flush_released() noexcept = 0;
};

class ReleaseListener : public Interface {
 public:
  /// The block is still live, and the thread holds neither its lock nor the allocator's.
  virtual void before_release(const BlockView& block) noexcept = 0;

  /// The listeners form a list. This link is set before the listener joins it, and never changes.
  ReleaseListener* next_listener = nullptr;  // NOLINT(*-non-private-member-variables-in-classes)
};

}  // namespace twinmem::detail
