#pragma once

#include <algorithm>
#include <cstddef>

#include "base/sizes.hpp"

namespace twinmem::detail {

/// Decides how much free memory a pool keeps for blocks that are released with no stream. Reusing such a
/// block takes a wait for the device, which costs microseconds, so the pool adds enough room for one wait to
/// serve many.
class SpareRoom {
 public:
  /// Makes the pool keep more room, and from its first release on. This suits callers that can never name a
  /// stream, such as Kokkos's Views.
  void expect_releases_with_no_stream() noexcept { expected_ = true; }
  void note_release_with_no_stream() noexcept { ++releases_; }

  /// Returns true, and raises `bytes`, if the pool should add room for more requests of this size.
  bool grow_for(std::size_t request_bytes, std::size_t free_bytes, std::size_t budget) noexcept {
    constexpr std::size_t least_releases = 3;
    if (releases_ < least_releases && !expected_) return false;
    const std::size_t wanted = std::min(budget / 16, expected_ ? std::min(64 * request_bytes, 128 * mib)
                                                               : std::min(32 * request_bytes, 32 * mib));
    // Less than half as much again is not worth a call to the driver.
    if (2 * wanted < 3 * std::max({bytes_, free_bytes, request_bytes})) return false;
    bytes_ = wanted;
    return true;
  }
  std::size_t bytes() const { return bytes_; }
  void reset() noexcept { releases_ = bytes_ = 0; }

 private:
  bool expected_ = false;
  std::size_t releases_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace twinmem::detail
