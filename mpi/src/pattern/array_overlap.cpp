#include "pattern/array_overlap.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace twinmem::mpi::detail {
namespace {

struct PlacedArray {
  Range addresses;
  ArrayLayout layout;
  std::size_t element_bytes;
  std::size_t field;
};

/// Returns true if both arrays repeat with `period`, and have their bytes in different parts of it.
bool take_turns(const PlacedArray& one, const PlacedArray& other, std::size_t period) {
  const auto bytes_in_period = [period](const PlacedArray& array) {
    ArrayLayout inner = array.layout;
    for (std::size_t axis = 0; axis < field_axes; ++axis) {
      if (inner.strides[axis] % period == 0) inner.extents[axis] = 1;
    }
    return inner.span_bytes(array.element_bytes);
  };
  const std::size_t distance = (other.addresses.begin - one.addresses.begin) % period;
  return bytes_in_period(one) <= distance && distance + bytes_in_period(other) <= period;
}

/// `one` must not start after `other`.
bool interleave(const PlacedArray& one, const PlacedArray& other) {
  for (std::size_t axis = 0; axis < field_axes; ++axis) {
    for (const ArrayLayout* layout : {&one.layout, &other.layout}) {
      if (layout->extents[axis] > 1 && take_turns(one, other, layout->strides[axis])) return true;
    }
  }
  return false;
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
  for (auto one = arrays.begin(); one != arrays.end(); ++one) {
    for (auto other = one + 1; other != arrays.end() && other->addresses.begin < one->addresses.end;
         ++other) {
      const auto [first, second] = std::minmax(one->field, other->field);
      if (second < roles.inputs || interleave(*one, *other)) continue;
      throw Error(fmt::format("twinmem: {} overlaps {} in memory; give each target an array of its own",
                              roles.name_of(first),
                              first == second ? "itself" : fmt::format("{}", roles.name_of(second))));
    }
  }
}

}  // namespace twinmem::mpi::detail
