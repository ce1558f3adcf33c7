#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "pattern/pattern.hpp"
#include "services/scratch.hpp"

namespace twinmem::mpi::detail {

/// A pattern, and one device's copies of its index lists. Launches read those, so whatever keeps launches
/// beyond a rebuild keeps this too.
class Geometry {
 public:
  Geometry(std::unique_ptr<Pattern> pattern, int device) : pattern_(std::move(pattern)), device_(device) {}

  Pattern& pattern() const { return *pattern_; }
  int device() const { return device_; }
  /// As `LocateTable`.
  const std::uint32_t* locate(Side side, std::span<const std::uint32_t> table);

 private:
  std::unique_ptr<Pattern> pattern_;
  int device_;
  std::map<const std::uint32_t*, ScratchMemory> tables_on_device_;  // by their address in the pattern
};

}  // namespace twinmem::mpi::detail
