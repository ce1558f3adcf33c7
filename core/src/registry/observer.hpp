// How diagnostics hear of a block from the layers below them. A block that nobody observes pays one load.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <twinmem/call_site.hpp>

#include "base/box.hpp"
#include "registry/record.hpp"
#include "streams/streams.hpp"

namespace twinmem::detail {

struct Range;
class Validity;

/// What is left to do for a block that has left the registry.
struct Remains {
  BlockView block;
  Marks marks;
  PoolSet* pools;
  Extent* host_extent;
  Extent* device_extent;
  std::size_t lead;  ///< bytes of each pooled piece that lie before the block
  bool worked_on;
  bool idle = false;  ///< all work on it is known to be over
};

/// A copy between a block's sides: some ranges, or else a box.
struct Transfer {
  Side to;
  std::span<const Range> ranges;
  const BoxCopy* box;
  std::size_t bytes;
  bool batched;
  bool replayed = false;  ///< by a graph, which has just been launched
};

/// Check mode's view of one block. Calls need the record's lock, but for `expose` and `abandon`.
class BlockGuard {
 public:
  BlockGuard() = default;
  BlockGuard(const BlockGuard&) = delete;
  BlockGuard& operator=(const BlockGuard&) = delete;
  virtual ~BlockGuard() = default;

  /// After anything that may have changed which bytes are stale.
  virtual void follow(Validity& validity) noexcept = 0;
  /// Before stale bytes are brought to `side` for a tracked read there.
  virtual void before_read(Side side, const Range& range, Validity& validity) = 0;
  /// The host may use these bytes until they are next copied, written or made stale.
  virtual void excuse(const Range& range) = 0;
  /// The library has written that range on that side.
  virtual void wrote(Side side, const Range& range) = 0;
  /// Copies will be replayed unseen.
  virtual void lose_sight() noexcept = 0;
  /// Host code may touch the device side.
  virtual void expose() noexcept = 0;
  /// It is about to be released, and no device call may be made for that.
  virtual void abandon() noexcept = 0;
};

class BlockObserver {
 public:
  /// A transfer that is being submitted. If it ends without `submitted`, the transfer failed.
  class Copying {
   public:
    Copying() = default;
    Copying(const Copying&) = delete;
    Copying& operator=(const Copying&) = delete;
    virtual ~Copying() = default;
    virtual void submitted() = 0;
  };

  BlockObserver() = default;
  BlockObserver(const BlockObserver&) = delete;
  BlockObserver& operator=(const BlockObserver&) = delete;
  virtual ~BlockObserver() = default;

  /// Null outside check mode.
  virtual BlockGuard* guard() const noexcept = 0;
  /// For a block that nobody else is using yet.
  virtual void relabel(std::string_view label) = 0;

  // These three need the record's lock.
  virtual std::unique_ptr<Copying> copying(const BlockView& block, const Transfer& transfer,
                                           const StreamRef& stream) = 0;
  virtual void mirror_attached(const BlockView& block) noexcept = 0;
  virtual void mirror_leaving(const BlockView& block, const StreamRef& last_use) noexcept = 0;

  /// True if it keeps the memory, to give it back later.
  virtual bool ended(const Remains& remains, const StreamRef& last_use) noexcept = 0;
};

class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  /// `lead` is zero unless the block's pooled sides have margins.
  virtual std::unique_ptr<BlockObserver> observe(const BlockView& block, Marks marks, std::size_t lead,
                                                 std::string_view label, CallSite site) = 0;
  /// The released block that held `ptr`, as text; empty if none is remembered.
  virtual std::string describe_released(const void* ptr) = 0;
  /// Gives back the memory that `BlockObserver::ended` kept.
  virtual void flush_released() noexcept = 0;
};

class ReleaseListener {
 public:
  ReleaseListener() = default;
  ReleaseListener(const ReleaseListener&) = delete;
  ReleaseListener& operator=(const ReleaseListener&) = delete;
  virtual ~ReleaseListener() = default;

  /// The block is still live, and neither its lock nor the allocator's is held.
  virtual void before_release(const BlockView& block) noexcept = 0;

  /// The listeners form a list. This link is set before the listener joins it, and never changes.
  ReleaseListener* next_listener = nullptr;  // NOLINT(*-non-private-member-variables-in-classes)
};

/// In check mode, bytes after a block's end that nothing may write.
inline constexpr std::size_t least_margin = 256;

}  // namespace twinmem::detail
