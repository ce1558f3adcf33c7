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
#include "base/range.hpp"
#include "registry/record.hpp"
#include "streams/call_timer.hpp"

namespace twinmem::detail {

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

/// Names the calls with which a program keeps a block's sides in step, so that a report can suggest one.
enum class SyncStyle : std::uint8_t { Explicit, Tracked, DualView, Directives };

/// Describes a read that twinmem makes, or that the program has declared.
struct DeclaredRead {
  Side side;
  Range range;
  bool every_byte;  ///< If it is false, the read covers some of the range, such as a field's faces.
  std::string_view call;
};

/// Check mode's interface to the two sides of one block. The calls that take a stream act in its order, and
/// the others act at once.
class SyncObserver : public Interface {
 public:
  virtual void set_style(SyncStyle style) noexcept = 0;
  virtual void before_read(const DeclaredRead& read, const StreamRef& stream) = 0;
  /// Says that the range will be overwritten on that side, or just has been.
  virtual void before_write(Side side, const Range& range) = 0;
  /// Says that work which has just been put on `stream` writes the host side, such as a copy from
  /// another block or a graph. If `every_byte` is false, the work may write only some of the range.
  virtual void after_queued_write(const Range& range, bool every_byte, const StreamRef& stream) = 0;
  virtual void before_tracked_download(const Range& range) = 0;
  /// Checks a copy between the sides of which `BlockObserver::copying` is not told.
  virtual void before_sync(Side to, std::span<const Range> ranges, const StreamRef& stream) = 0;
  /// These two surround the launch of a graph that syncs the ranges. `before_replay` is called, and `checked`
  /// is true, only if that graph does not also sync the block in the other direction.
  virtual void before_replay(Side to, std::span<const Range> ranges, const StreamRef& stream) = 0;
  virtual void after_replay(Side to, std::span<const Range> ranges, bool checked,
                            const StreamRef& stream) = 0;
  /// Returns false while the checks of skipped syncs have taken too much of the time.
  virtual bool has_time_for_skipped_sync() = 0;
  virtual void check_skipped_sync(Side to, const Range& range, CallSite site) = 0;
  /// Lets later syncs discard the changes that either side has made so far.
  virtual void allow_loss(const Range& range) = 0;
  /// Treats both sides as current, whatever they hold.
  virtual void forget(const Range& range) = 0;
  /// The sides may differ in an ignored range.
  virtual void set_ignored(const Range& range, bool ignored) = 0;
  /// Takes over the state of a block whose contents have been copied into this one.
  virtual void inherit(SyncObserver& old) = 0;
};

/// Check mode's interface to one block.
class BlockChecks : public Interface {
 public:
  /// Returns null unless the block has two sides now, and they are compared.
  virtual std::shared_ptr<SyncObserver> syncs() = 0;
  /// Stops comparing the sides for good.
  virtual void let_sides_differ() noexcept = 0;
  virtual bool sides_may_differ() = 0;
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
