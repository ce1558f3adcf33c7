#include "pattern/index_box_copies.hpp"

#include <algorithm>

namespace twinmem::mpi::detail {
namespace {

/// A `BoxCopy` has two strided axes (rows and planes), but a field may have more. This removes the two that
/// go into each `BoxCopy` from `axes`, and returns them. They are the two fastest if the copy transposes, and
/// otherwise the two longest.
std::array<StridedAxis, 2> take_rows_and_planes(std::vector<StridedAxis>& axes, std::size_t row_bytes) {
  const auto take = [&](std::vector<StridedAxis>::iterator axis) {
    const StridedAxis taken = *axis;
    axes.erase(axis);
    return taken;
  };
  const auto fastest_in = [&](std::size_t StridedAxis::* end) {
    return std::ranges::find(axes, row_bytes, end);
  };
  const auto written = fastest_in(&StridedAxis::to);
  const auto read = fastest_in(&StridedAxis::from);
  if (written != axes.end() && read != axes.end() && written != read &&
      suits_tiles({row_bytes, written->count, read->count})) {
    const StridedAxis rows = take(written);
    return {rows, take(fastest_in(&StridedAxis::from))};
  }
  std::vector<StridedAxis> looped;
  while (axes.size() > 2) looped.push_back(take(std::ranges::min_element(axes, {}, &StridedAxis::count)));
  axes.resize(2);
  const std::array longest = {axes[0], axes[1]};
  axes = std::move(looped);
  return longest;
}

}  // namespace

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
    bytes *= axis >= component_axis ? field_.extents[axis] : box.count(axis);
  }
  part.offset = message.append(bytes);
  return part.with_origin({-box.first[0], -box.first[1], -box.first[2]});
}

void IndexBoxCopier::copy(std::vector<BoxCopy>& copies, const IndexBox& box, const Addressing& to,
                          const Addressing& from, BoxCopy prototype) const {
  if (box.empty() || field_.components() == 0) return;
  std::array<StridedAxis, field_axes> all;
  std::ranges::transform(order_, all.begin(), [&](std::size_t axis) {
    return StridedAxis{axis >= component_axis ? field_.extents[axis] : box.count(axis), to.strides[axis],
                       from.strides[axis]};
  });
  std::vector<StridedAxis> axes = joined_axes(field_.element_bytes, all);
  const std::size_t row_bytes = axes.front().count;
  axes.erase(axes.begin());
  const auto [rows, planes] = take_rows_and_planes(axes, row_bytes);
  prototype.shape = {row_bytes, rows.count, planes.count};
  prototype.scalar = field_.scalar;
  prototype.to = {to.with_origin(box.first).offset, rows.to, planes.to, to.base};
  prototype.from = {from.with_origin(box.first).offset, rows.from, planes.from, from.base};
  append_repeated(copies, simplified(prototype), axes);
}

void append_repeated(std::vector<BoxCopy>& copies, const BoxCopy& first, std::span<const StridedAxis> axes) {
  const std::size_t start = copies.size();
  copies.push_back(first);
  for (const StridedAxis& axis : axes) {
    const std::size_t period = copies.size() - start;
    for (std::size_t i = 0; i < period * (axis.count - 1); ++i) {
      BoxCopy next = copies[start + i];
      next.to.offset += axis.to;
      next.from.offset += axis.from;
      copies.push_back(next);
    }
  }
}

}  // namespace twinmem::mpi::detail
