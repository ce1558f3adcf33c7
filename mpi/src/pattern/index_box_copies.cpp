#include "pattern/index_box_copies.hpp"

#include <algorithm>

namespace twinmem::mpi::detail {

Addressing IndexBoxCopier::in_array(std::size_t patch) const {
  const ArrayLayout array = field_.array(patch);
  return Addressing{array.offset, array.strides, static_cast<std::uint32_t>(position_)}.with_origin(
      {ghost_[0], ghost_[1], ghost_[2]});
}

Addressing IndexBoxCopier::in_message(const IndexBox& box, MessageContents& message) const {
  Addressing part;
  if (box.empty()) return part;
  std::size_t bytes = field_.element_bytes;
  for (const std::size_t axis : order_) {
    part.strides[axis] = bytes;
    bytes *= axis == component_axis ? field_.extents[axis] : box.count(axis);
  }
  part.offset = message.append(bytes);
  return part.with_origin({-box.first[0], -box.first[1], -box.first[2]});
}

// A `BoxCopy` has two strided axes (rows and planes), but a field has up to four. The longest two axes go
// into each `BoxCopy`, and the loops here cover the others.
void IndexBoxCopier::copy(std::vector<BoxCopy>& copies, const IndexBox& box, const Addressing& to,
                          const Addressing& from, BoxCopy prototype) const {
  if (box.empty() || field_.extents[component_axis] == 0) return;
  std::array<StridedAxis, field_axes> all;
  std::ranges::transform(order_, all.begin(), [&](std::size_t axis) {
    return StridedAxis{axis == component_axis ? field_.extents[axis] : box.count(axis), to.strides[axis],
                       from.strides[axis]};
  });
  std::vector<StridedAxis> axes = joined_axes(field_.element_bytes, all);
  const std::size_t row_bytes = axes.front().count;
  axes.erase(axes.begin());
  std::array<StridedAxis, 2> looped;
  for (std::size_t i = 0; axes.size() > 2; ++i) {
    const auto shortest = std::ranges::min_element(axes, {}, &StridedAxis::count);
    looped.at(i) = *shortest;
    axes.erase(shortest);
  }
  axes.resize(2);
  const std::size_t to_first = to.with_origin(box.first).offset;
  const std::size_t from_first = from.with_origin(box.first).offset;
  prototype.shape = {row_bytes, axes[0].count, axes[1].count};
  prototype.scalar = field_.scalar;
  for (std::size_t i = 0; i < looped[0].count; ++i) {
    for (std::size_t j = 0; j < looped[1].count; ++j) {
      prototype.to = {to_first + (i * looped[0].to) + (j * looped[1].to), axes[0].to, axes[1].to, to.base};
      prototype.from = {from_first + (i * looped[0].from) + (j * looped[1].from), axes[0].from, axes[1].from,
                        from.base};
      copies.push_back(simplified(prototype));
    }
  }
}

}  // namespace twinmem::mpi::detail
