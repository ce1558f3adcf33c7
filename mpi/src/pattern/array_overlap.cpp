#include "pattern/array_overlap.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "pattern/index_box_overlaps.hpp"

namespace twinmem::mpi::detail {
namespace {

struct PlacedArray {
  Range addresses;
  ArrayLayout layout;
  std::size_t element_bytes;
  std::size_t field;
};

/// Returns how many consecutive remainders the array's addresses can have, when they are divided by `period`.
std::size_t bytes_in_period(const PlacedArray& array, std::size_t period) {
  ArrayLayout inner = array.layout;
  for (std::size_t axis = 0; axis < field_axes; ++axis) {
    if (inner.strides[axis] % period == 0) inner.extents[axis] = 1;
  }
  return inner.span_bytes(array.element_bytes);
}

/// Returns true if both arrays repeat with `period`, and have their bytes in different parts of it.
bool differ_modulo(const PlacedArray& one, const PlacedArray& other, std::size_t period) {
  const std::size_t distance = (other.addresses.begin - one.addresses.begin) % period;
  return bytes_in_period(one, period) <= distance && distance + bytes_in_period(other, period) <= period;
}

/// `one` must not start after `other`.
bool interleave(const PlacedArray& one, const PlacedArray& other) {
  for (std::size_t axis = 0; axis < field_axes; ++axis) {
    for (const ArrayLayout* layout : {&one.layout, &other.layout}) {
      if (layout->extents[axis] > 1 && differ_modulo(one, other, layout->strides[axis])) return true;
    }
  }
  return false;
}

/// Returns a box for each array, such that arrays whose boxes do not overlap share no byte. The box has the
/// array's addresses, and their remainders for the two longest strides of the first array. Tiles of one large
/// array thus get boxes that do not overlap.
std::vector<IndexBox> boxes_of(std::span<const PlacedArray> arrays) {
  PerAxis periods = {};
  for (std::size_t axis = 0; axis < field_axes; ++axis)
    periods[axis] = arrays.front().layout.extents[axis] > 1 ? arrays.front().layout.strides[axis] : 1;
  std::ranges::sort(periods, std::greater());
  std::vector<IndexBox> boxes;
  for (const PlacedArray& array : arrays) {
    const std::size_t offset = array.addresses.begin - arrays.front().addresses.begin;
    std::array<Range, 3> ranges = {Range{offset, offset + array.addresses.end - array.addresses.begin}};
    for (std::size_t i = 0; i < 2; ++i) {
      const std::size_t first = offset % periods[i];
      const std::size_t end = first + bytes_in_period(array, periods[i]);
      ranges.at(i + 1) = end <= periods[i] ? Range{first, end} : Range{0, periods[i]};
    }
    IndexBox& box = boxes.emplace_back();
    for (std::size_t axis = 0; axis < 3; ++axis) {
      box.first[axis] = static_cast<std::int64_t>(ranges.at(axis).begin);
      box.end[axis] = static_cast<std::int64_t>(ranges.at(axis).end);
    }
  }
  return boxes;
}

/// The arrays must be sorted by their first addresses.
void require_separate_outputs_among(const FieldRoles& roles, std::span<const PlacedArray> arrays) {
  const std::vector<IndexBox> boxes = boxes_of(arrays);
  IndexBoxOverlaps search(boxes);
  for (std::size_t output = 0; output < arrays.size(); ++output) {
    if (arrays[output].field < roles.inputs) continue;
    for (const std::size_t other : search.overlaps_of(boxes[output])) {
      if (other == output || interleave(arrays[std::min(output, other)], arrays[std::max(output, other)]))
        continue;
      const auto [first, second] = std::minmax(arrays[output].field, arrays[other].field);
      throw Error(fmt::format(
          "twinmem: {} overlaps {} in memory; each array that the call writes needs its own",
          roles.name_of(first), first == second ? "itself" : fmt::format("{}", roles.name_of(second))));
    }
  }
}

}  // namespace

void require_separate_outputs(const FieldRoles& roles, std::span<const FieldLayout> fields,
                              std::span<void* const> bases) {
  std::vector<PlacedArray> arrays;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    for (std::size_t patch = 0; patch < fields[i].array_count(); ++patch) {
      const ArrayLayout layout = fields[i].array(patch);
      const std::size_t first = address_of(bases[i]) + layout.offset;
      const std::size_t bytes = layout.span_bytes(fields[i].element_bytes);
      if (bytes != 0) arrays.push_back({{first, first + bytes}, layout, fields[i].element_bytes, i});
    }
  }
  std::ranges::sort(arrays, {}, [](const PlacedArray& array) { return array.addresses.begin; });
  for (auto first = arrays.begin(); first != arrays.end();) {
    auto last = first + 1;
    for (std::size_t end = first->addresses.end; last != arrays.end() && last->addresses.begin < end; ++last)
      end = std::max(end, last->addresses.end);
    if (last - first > 1) require_separate_outputs_among(roles, {first, last});
    first = last;
  }
}

}  // namespace twinmem::mpi::detail
