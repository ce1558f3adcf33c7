#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>

#include <twinmem/export.hpp>

#include "base/directives.hpp"
#include "tracking/residency.hpp"

namespace twinmem::detail {

/// Enters blocks in the present table of OpenACC or OpenMP, and removes each one when it is released or
/// resized. The class is thread-safe.
class PresentBlocks final : public ReleaseListener {
 public:
  PresentBlocks(const Registry& registry, Blocks& blocks, Residency& residency)
      : registry_(registry), blocks_(blocks), residency_(residency) {}

  /// Maps the block that contains `ptr`, and pins its mirror. Throws `InvalidPointer` unless the block has
  /// both sides.
  TWINMEM_EXPORT void make_present(const void* ptr, const Directives& directives);
  /// Maps a new block as `options.present` asks, and releases the block if that fails. Does nothing for null.
  void make_present_or_release(void* new_block, const AllocOptions& options);

  void before_release(const BlockView& block) noexcept override;

 private:
  struct Mapping {
    std::unique_ptr<ResidencyPin> pin;
    std::function<void()> unmap;
  };

  const Registry& registry_;
  Blocks& blocks_;
  Residency& residency_;
  Mutex<LockRank::Leaf> mutex_;
  std::atomic<bool> any_ = false;
  std::multimap<const Record*, Mapping> mappings_;
};

}  // namespace twinmem::detail
