#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "base/range.hpp"
#include "registry/registry.hpp"
#include "streams/recording.hpp"

namespace twinmem::detail {

class Blocks;

/// On a backend without captures, a `Graph` calls its work at each launch, and so learns which blocks the
/// work uses only at the first launch. A `FirstLaunch` lives from the graph's construction until that launch.
/// It logs the releases in between, so that the launch throws if the work uses an address that has been
/// released, or reused for another block.
class FirstLaunch {
 public:
  struct Use {
    BlockView block;
    Range range;
  };

  FirstLaunch(const Registry& registry, Blocks& blocks);
  FirstLaunch(const FirstLaunch&) = delete;
  FirstLaunch& operator=(const FirstLaunch&) = delete;
  ~FirstLaunch();

  /// Calls `work`, and returns what twinmem's calls in it used.
  std::vector<Use> run(const std::function<void()>& work);

  // Each of these costs one load, unless a graph is being made or awaits its first launch.

  /// Inside `run`, it throws `InvalidPointer` if any of the bytes have been released since the graph was
  /// made.
  static void note_use(const void* first, std::size_t bytes) {
    if (Recording::CaptureOpen::any()) [[unlikely]] {
      check_use(first, bytes);
    }
  }
  static void note_release(const void* first, std::size_t bytes) noexcept {
    if (Recording::CaptureOpen::any()) [[unlikely]] {
      log_release(first, bytes);
    }
  }
  static void note_new_block(const void* first, std::size_t bytes) noexcept {
    if (Recording::CaptureOpen::any()) [[unlikely]] {
      log_new_block(first, bytes);
    }
  }

  /// Inside `run`, a new block must not lie where one has been released, or a use of the old address could
  /// not be told from a use of the new block. This returns true for such a block, which then stays unused
  /// until `run` releases it.
  static bool set_aside(const void* first, std::size_t bytes);

 private:
  static void check_use(const void* first, std::size_t bytes);
  static void log_release(const void* first, std::size_t bytes) noexcept;
  static void log_new_block(const void* first, std::size_t bytes) noexcept;

  Recording::CaptureOpen slow_paths_;
  const Registry& registry_;
  Blocks& blocks_;
  std::uint64_t earlier_releases_;
  std::vector<const void*> set_aside_;
  std::vector<Use> uses_;
};

}  // namespace twinmem::detail
