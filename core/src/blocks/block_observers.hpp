#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "blocks/block_context.hpp"

namespace twinmem::detail {

/// Gives each block its `BlockObserver` while diagnostics are on. The class is thread-safe.
class BlockObservers {
 public:
  explicit BlockObservers(BlockContext& context) : context_(context) {}

  /// Makes `observer` observe every live block, and every later one.
  void start(Observer& observer);
  bool is_on() const noexcept { return observer_.load(std::memory_order_relaxed) != nullptr; }
  /// Gives a block its observer, unless it has one or has been released. Diagnostics must be on.
  void observe(const BlockView& block, std::string_view label, CallSite site);

  /// Deallocates the released blocks that check mode keeps in quarantine.
  void flush_released() noexcept;
  /// Explains why no block is at `ptr`. Returns `otherwise` unless check mode remembers a block there.
  std::string why_unknown(const void* ptr, std::string_view otherwise) const;
  /// Tells check mode that host code may touch the device side of the block that holds `ptr`.
  TWINMEM_EXPORT void expose_to_host(const void* ptr) const noexcept;
  /// Keeps check mode from waiting for the block or overwriting it at its release, since a graph goes on
  /// using it.
  static void skip_checks_at_release(const BlockView& block) noexcept;

 private:
  BlockContext& context_;
  std::atomic<Observer*> observer_ = nullptr;
};

}  // namespace twinmem::detail
