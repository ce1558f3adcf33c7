// Turns index boxes of fields and messages into the strided copies (`BoxCopy`) that kernels run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pattern/index_box.hpp"
#include "pattern/pattern.hpp"

namespace twinmem::mpi::detail {

/// Maps a patch's indices to byte offsets from a base address.
struct Addressing {
  /// Locates the value at (0, 0, 0). That value need not exist, because unsigned sums wrap around.
  std::size_t offset = 0;
  PerAxis strides = {};
  std::uint32_t base = 0;

  /// Returns an addressing of the same memory in which (0, 0, 0) is the value that is now at `origin`.
  Addressing with_origin(const Point& origin) const {
    Addressing moved = *this;
    for (std::size_t axis = 0; axis < 3; ++axis)
      moved.offset += static_cast<std::size_t>(origin[axis]) * strides[axis];
    return moved;
  }
};

/// Appends `first` to `copies`, once for each combination of steps along `axes`, none of which may be empty.
void append_repeated(std::vector<BoxCopy>& copies, const BoxCopy& first, std::span<const StridedAxis> axes);

/// Generates the copies for one field.
class IndexBoxCopier {
 public:
  /// `order` lists the axes of the values in a message, from fastest to slowest.
  IndexBoxCopier(const FieldLayout& field, std::size_t position, const AxisOrder& order,
                 const std::array<int, 3>& ghost)
      : field_(field), position_(position), order_(order), ghost_(ghost) {}

  const FieldLayout& field() const { return field_; }
  /// Returns a copier for the messages to a rank that has asked for those orders.
  IndexBoxCopier for_receiver(const MessageOrders& orders) const {
    return {field_, position_, orders[position_], ghost_};
  }
  /// Returns the addressing of the field's array for `patch`.
  Addressing in_array(std::size_t patch) const;
  /// Reserves space for `box` at the end of `message`, and returns the addressing of that space.
  Addressing in_message(const IndexBox& box, MessageContents& message) const;

  /// Appends to `copies` the copies that move the values of `box`. Each copy takes its `combine` and its
  /// operands from `prototype`.
  void copy(std::vector<BoxCopy>& copies, const IndexBox& box, const Addressing& to, const Addressing& from,
            BoxCopy prototype = {}) const;

 private:
  const FieldLayout& field_;
  std::size_t position_;
  AxisOrder order_;
  std::array<int, 3> ghost_;
};

}  // namespace twinmem::mpi::detail
