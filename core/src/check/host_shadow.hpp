#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/locks.hpp"
#include "base/range_set.hpp"

namespace twinmem::detail {

/// Keeps a copy of a block's host side as it was last synced. Check mode compares the two to find host writes
/// that tracking was not told of. Every call needs the `lock`, which is taken before the checker's.
class HostShadow {
 public:
  using Lock = std::unique_lock<Mutex<LockRank::Shadow>>;

  explicit HostShadow(std::size_t block_bytes) : block_bytes_(block_bytes) {}

  Lock lock() { return Lock(mutex_); }

  bool enabled() const { return enabled_; }
  /// Frees the copy for good.
  void disable() noexcept {
    enabled_ = false;
    clear();
    bytes_.reset();
  }
  void clear() noexcept { stored_ = {}; }

  /// Copies a range of the host side, which starts at `host`. Throws `std::bad_alloc`.
  void store(const std::byte* host, const Range& range);
  std::vector<Range> stored_within(const Range& range) const { return stored_.within(range); }
  /// Copies stored ranges again, and returns the offset of the first byte that had changed.
  std::optional<std::ptrdiff_t> update(const std::byte* host, std::span<const Range> ranges) noexcept;

 private:
  Mutex<LockRank::Shadow> mutex_;
  std::size_t block_bytes_;
  std::unique_ptr<std::byte, decltype(&std::free)> bytes_{nullptr, &std::free};
  RangeSet stored_;
  bool enabled_ = true;
};

}  // namespace twinmem::detail
