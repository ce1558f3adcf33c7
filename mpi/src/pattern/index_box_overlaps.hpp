// Finds the overlaps in a list of index boxes, and sorts the boxes into passes that are free of overlaps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pattern/bounding_box_tree.hpp"
#include "pattern/index_box.hpp"

namespace twinmem::mpi::detail {

/// Searches a list of boxes for overlaps. The list must outlive this object.
class IndexBoxOverlaps {
 public:
  explicit IndexBoxOverlaps(std::span<const IndexBox> boxes);

  /// Returns the positions of the boxes that come before box `i` and overlap it, in increasing order. The
  /// result is valid until the next call.
  std::span<const std::uint32_t> earlier_overlaps(std::size_t i) { return overlaps_of(boxes_[i], i); }
  /// Does the same for any `box`, among the list's first `count` boxes.
  std::span<const std::uint32_t> overlaps_of(const IndexBox& box, std::size_t count = SIZE_MAX);

 private:
  std::span<const IndexBox> boxes_;
  // The tree stays empty if there are so few boxes that a linear search will do.
  BoundingBoxTree tree_;
  std::vector<std::uint32_t> found_;
};

enum class PassOrder : std::uint8_t {
  Any,      ///< Each box takes the first pass that is free.
  AsListed  ///< Boxes that overlap get their passes in the order of the list.
};

/// Returns a pass number for each box, counted from 0, such that the boxes of one pass do not overlap.
std::vector<std::size_t> assign_passes(std::span<const IndexBox> boxes, PassOrder order);

}  // namespace twinmem::mpi::detail
