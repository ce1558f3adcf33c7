// Turning zones of fields and messages into the boxes that a launch copies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "pattern/index_box.hpp"
#include "pattern/pattern.hpp"

namespace twinmem::mpi::detail {

/// Where values lie in memory, by their place in a patch's indices.
struct Addressing {
  std::size_t offset = 0;  ///< of the value at (0, 0, 0), which need not exist: sums wrap around
  PerAxis strides = {};
  std::uint32_t base = 0;

  /// The same values, for indices that start at `origin` of these.
  Addressing from(const Point& origin) const {
    Addressing moved = *this;
    for (std::size_t axis = 0; axis < 3; ++axis)
      moved.offset += static_cast<std::size_t>(origin[axis]) * strides[axis];
    return moved;
  }
};

/// Writes the boxes for one field.
class IndexBoxCopier {
 public:
  /// Messages have their axes in that `order`.
  IndexBoxCopier(const FieldLayout& field, std::size_t position, const PerAxis& order,
                 const std::array<int, 3>& ghost)
      : field_(field), position_(position), order_(order), ghost_(ghost) {}

  const FieldLayout& field() const { return field_; }
  Addressing in_array(std::size_t patch) const;
  /// Makes room for the zone at the end of the message.
  Addressing in_message(const IndexBox& zone, MessageContents& message) const;

  /// The boxes take their arithmetic from `model`.
  void copy(std::vector<BoxCopy>& boxes, const IndexBox& zone, const Addressing& to, const Addressing& from,
            BoxCopy model = {}) const;

 private:
  const FieldLayout& field_;
  std::size_t position_;
  PerAxis order_;
  std::array<int, 3> ghost_;
};

}  // namespace twinmem::mpi::detail
