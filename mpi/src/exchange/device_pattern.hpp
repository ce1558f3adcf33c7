#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "core/runtime.hpp"
#include "pattern/pattern.hpp"

namespace twinmem::mpi::detail {

/// Owns a pattern, and one device's copies of the pattern's index lists. Launches read those lists, so every
/// `Schedule` keeps this object alive.
class DevicePattern {
 public:
  DevicePattern(std::unique_ptr<Pattern> pattern, int device)
      : pattern_(std::move(pattern)), device_(device) {}

  Pattern& pattern() const { return *pattern_; }
  int device() const { return device_; }
  /// Returns an address at which code on that side can read one of the pattern's index lists.
  const std::uint32_t* index_list_address(Side side, std::span<const std::uint32_t> list);

 private:
  std::unique_ptr<Pattern> pattern_;
  int device_;
  std::map<const std::uint32_t*, ScratchMemory> lists_on_device_;  // The key is a list's host address.
};

}  // namespace twinmem::mpi::detail
