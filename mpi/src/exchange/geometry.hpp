#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "pattern/pattern.hpp"
#include "services/scratch.hpp"

namespace twinmem::mpi::detail {

/// Owns a pattern, and one device's copies of the pattern's index lists. Launches read those lists, so every
/// `Schedule` keeps its geometry alive.
class Geometry {
 public:
  Geometry(std::unique_ptr<Pattern> pattern, int device) : pattern_(std::move(pattern)), device_(device) {}

  Pattern& pattern() const { return *pattern_; }
  int device() const { return device_; }
  /// Returns an address at which code on that side can read one of the pattern's index lists.
  const std::uint32_t* locate(Side side, std::span<const std::uint32_t> table);

 private:
  std::unique_ptr<Pattern> pattern_;
  int device_;
  std::map<const std::uint32_t*, ScratchMemory> tables_on_device_;  // The key is a list's host address.
};

}  // namespace twinmem::mpi::detail
