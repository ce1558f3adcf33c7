#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

#include "base/naming.hpp"
#include "blocks/block_context.hpp"

namespace twinmem::detail {

/// Gives each block its `BlockObserver` while diagnostics are on. The class is thread-safe.
class BlockObservers {
 public:
  explicit BlockObservers(BlockContext& context) : context_(context) {}

  /// Makes `observer` observe every live block, and every later one.
  void start(Observer& observer);
  bool is_on() const noexcept { return observer_.load(std::memory_order_relaxed) != nullptr; }
  /// Gives a new block its observer, unless it has one or has been released. Diagnostics must be on. The
  /// block's allocation took `time`.
  void observe(const BlockView& block, std::string_view label, CallSite site, CallTime time);
  /// Returns what `known_site` does while diagnostics are on, and otherwise looks for no line.
  CallSite line_of(CallSite site) const noexcept { return is_on() ? known_site(site) : site; }
  /// Calls `Observer::copying_batch`. Returns null if diagnostics are off, or if there are no copies.
  std::unique_ptr<BlockObserver::Copying> copying_batch(Side to, HostMemory host,
                                                        std::span<const Copy> copies,
                                                        const StreamRef& stream) const {
    Observer* const observer = observer_.load(std::memory_order_acquire);
    return observer == nullptr || copies.empty() ? nullptr
                                                 : observer->copying_batch(to, host, copies, stream);
  }

  /// Deallocates the released blocks that check mode keeps in quarantine.
  void flush_released() noexcept;
  /// Explains why no block is at `ptr`. Returns `otherwise` unless check mode remembers a block there.
  std::string why_unknown(const void* ptr, std::string_view otherwise) const;
  /// Returns check mode's state of the block that holds `ptr`, or null.
  TWINMEM_EXPORT BlockChecks* checks_at(const void* ptr) const noexcept;
  /// Tells check mode that host code may touch the device side of the block that holds `ptr`.
  TWINMEM_EXPORT void expose_to_host(const void* ptr) const noexcept;
  /// Keeps check mode from waiting for the block or overwriting it at its release, since a graph goes on
  /// using it.
  static void skip_checks_at_release(const BlockView& block) noexcept;

 private:
  /// Without a `time`, the block is older than the diagnostics, and another thread may be releasing it.
  void attach(const BlockView& block, std::string_view label, CallSite site, std::optional<CallTime> time);

  BlockContext& context_;
  std::atomic<Observer*> observer_ = nullptr;
};

}  // namespace twinmem::detail
