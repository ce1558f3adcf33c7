// Finding the zones that overlap, among any number of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pattern/bounding_box_tree.hpp"
#include "pattern/index_box.hpp"

namespace twinmem::mpi::detail {

/// Searches a list of zones, which must outlive it.
class IndexBoxOverlaps {
 public:
  explicit IndexBoxOverlaps(std::span<const IndexBox> zones);

  /// The positions of the zones that come before zone `i` and overlap it, in increasing order. The result
  /// holds until the next call.
  std::span<const std::uint32_t> before(std::size_t i);

 private:
  std::span<const IndexBox> zones_;
  BoundingBoxTree tree_;  // empty if the zones are few
  std::vector<std::uint32_t> found_;
};

enum class PassOrder : std::uint8_t {
  Any,      ///< each zone takes the first pass that is free
  AsListed  ///< zones that overlap come in the order of the list
};

/// A pass for each zone, counted from 0, such that the zones of one pass do not overlap.
std::vector<std::size_t> assign_passes(std::span<const IndexBox> zones, PassOrder order);

}  // namespace twinmem::mpi::detail
