#pragma once

#include <string_view>

namespace twinmem::detail {

/// For something that keeps a block's addresses: its mirror is not evicted while this lives. The block can
/// still be released or resized.
class ResidencyPin {
 public:
  ResidencyPin() = default;
  ResidencyPin(const ResidencyPin&) = delete;
  ResidencyPin& operator=(const ResidencyPin&) = delete;
  virtual ~ResidencyPin() = default;

  /// Throws `InvalidPointer` if it has been, or if a `Group` has released an object in a held range.
  virtual void require_in_place(std::string_view operation) const = 0;
};

}  // namespace twinmem::detail
