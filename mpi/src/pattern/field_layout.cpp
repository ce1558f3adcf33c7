#include "pattern/field_layout.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <sstream>
#include <string_view>
#include <utility>

namespace twinmem::mpi::detail {
namespace {

/// Returns `stride * extent`, and throws if the product exceeds `max_bytes`.
std::size_t checked_bytes(std::size_t stride, std::size_t extent) {
  const std::size_t bytes = checked_product(stride, extent);
  if (bytes > max_bytes) throw_size_overflow(extent, stride);
  return bytes;
}

/// Adds a dimension of components, unless it has only one. Arrays that differ only in such dimensions then
/// have the same components.
void add_components(FieldLayout& layout, FieldName name, std::size_t extent, std::size_t stride) {
  if (extent == 1) return;
  std::size_t axis = component_axis;
  while (axis < field_axes && layout.extents[axis] != 1) ++axis;
  if (axis == field_axes) {
    throw Error(fmt::format("twinmem: {} has more than {} dimensions of components", name,
                            field_axes - component_axis));
  }
  layout.extents[axis] = extent;
  layout.strides[axis] = stride;
}

void apply_dense_strides(FieldLayout& layout, const FieldSpec& field, FieldName name,
                         std::span<const std::size_t> axes) {
  const auto needed = static_cast<std::size_t>(std::ranges::count(axes, component_axis));
  const std::span<const std::size_t> counts =
      field.dimensions ? std::span(field.dimensions->counts) : std::span(&field.components, 1);
  if (counts.size() != needed) {
    throw Error(
        fmt::format("twinmem: {} has {} dimension(s) of components, but its letters came with {} count(s)",
                    name, needed, counts.size()));
  }
  if (field.components != 1 &&
      field.components != std::accumulate(counts.begin(), counts.end(), std::size_t{1}, std::multiplies())) {
    throw Error(fmt::format("twinmem: {} was given both {} components and {}", name, field.components,
                            fmt::join(counts, " x ")));
  }
  std::size_t stride = field.element_bytes;
  bool is_row = true;
  for (auto count = counts.begin(); const std::size_t axis : axes) {
    if (axis == component_axis) {
      add_components(layout, name, *count, stride);
      stride = checked_bytes(stride, *count++);
      continue;
    }
    layout.strides[axis] = stride;
    stride = checked_bytes(stride, layout.extents[axis]);
    if (!std::exchange(is_row, false) || !field.pitch_bytes) continue;
    if (*field.pitch_bytes < stride) {
      throw Error(fmt::format("twinmem: {}: its pitch of {} bytes is less than a row's {}", name,
                              *field.pitch_bytes, stride));
    }
    stride = *field.pitch_bytes;
  }
}

void check_elements_disjoint(const FieldLayout& layout, FieldName name) {
  std::size_t covered_bytes = layout.element_bytes;
  for (const std::size_t axis : layout.order()) {
    if (layout.extents[axis] <= 1) continue;
    if (layout.strides[axis] < covered_bytes) {
      throw Error(fmt::format("twinmem: {}: its strides are too small for {} x {} x {} values with ghosts",
                              name, layout.extents[0], layout.extents[1], layout.extents[2]));
    }
    covered_bytes += checked_bytes(layout.strides[axis], layout.extents[axis] - 1);
  }
}

/// Takes the strides and the components from an array's own shape. On a grid the extents must match, since a
/// field with another ghost width would exchange the wrong cells. A list of entries may be longer than the
/// plan needs.
void apply_shape(FieldLayout& layout, const FieldSpec& field, FieldName name,
                 std::span<const std::size_t> axes, bool may_be_longer) {
  const ArrayShape& shape = field.shape.value();
  const auto fail = [&](std::string_view reason) {
    throw Error(fmt::format("twinmem: {}: its extents are {}, but {}", name,
                            fmt::join(std::span(shape.extents).first(shape.rank), " x "), reason));
  };
  if (field.strides || field.pitch_bytes) fail("it was also given strides or a pitch; a View knows its own");
  // The strides of an empty array mean nothing, so an order cannot tell its axes apart.
  const bool has_unknown_axes = field.order && layout.span_bytes() == 0 &&
                                std::ranges::count(std::span(shape.extents).first(shape.rank), 0U) != 0;
  std::vector<std::size_t> counts;
  for (std::size_t dimension = 0; dimension < axes.size(); ++dimension) {
    const std::size_t axis = axes[dimension];
    const std::size_t extent = shape.extents.at(dimension);
    const std::size_t stride = checked_bytes(field.element_bytes, shape.strides.at(dimension));
    if (axis == component_axis) {
      add_components(layout, name, extent, stride);
      if (field.dimensions) counts.push_back(extent);
    } else if (!has_unknown_axes &&
               (may_be_longer ? extent < layout.extents[axis] : extent != layout.extents[axis])) {
      fail(fmt::format("the plan needs {} values, ghosts included, on axis {}", layout.extents[axis], axis));
    } else {
      layout.strides[axis] = stride;
    }
  }
  if (field.components != 1 && field.components != layout.components())
    fail(fmt::format("it was given {} components", field.components));
  if (field.dimensions && !field.dimensions->counts.empty() && field.dimensions->counts != counts)
    fail(fmt::format("it was given {} components", fmt::join(field.dimensions->counts, " x ")));
}

std::string letters_of(const std::array<bool, 3>& axes) {
  std::string letters;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (axes[axis]) letters += "xyz"[axis];
  }
  return letters;
}

}  // namespace

std::size_t ArrayLayout::span_bytes(std::size_t element_bytes) const {
  std::size_t bytes = element_bytes;
  for (std::size_t axis = 0; axis < field_axes; ++axis) {
    if (extents[axis] == 0) return 0;
    bytes += checked_bytes(strides[axis], extents[axis] - 1);
  }
  return bytes;
}

std::size_t FieldLayout::components() const {
  return std::accumulate(extents.begin() + component_axis, extents.end(), std::size_t{1}, std::multiplies());
}

AxisOrder FieldLayout::order() const {
  AxisOrder axes = {};
  std::iota(axes.begin(), axes.end(), std::uint8_t{0});
  // The stride of an axis with one value means nothing.
  std::ranges::sort(axes, {}, [&](std::size_t axis) {
    return std::pair(extents[axis] > 1 ? strides[axis] : max_bytes, axis);
  });
  return axes;
}

FieldLayout empty_layout_of(const FieldSpec& field, FieldName name) {
  if (field.element_bytes == 0)
    throw Error(fmt::format("twinmem: {} is empty; make it with twinmem::mpi::field", name));
  FieldLayout layout = {field.element_bytes, field.scalar, {}, {0, 0, 0, 1, 1, 1, 1}, {}};
  layout.complex = field.complex;
  layout.type_name = field.type_name;
  return layout;
}

FieldLayout layout_of(const FieldSpec& field, FieldName name, const std::array<std::size_t, 3>& points,
                      std::size_t axes) {
  FieldLayout layout = empty_layout_of(field, name);
  const Dimensions dimensions = dimensions_of(field, name, std::max<std::size_t>(axes, 1));
  const std::span<const std::size_t> listed(dimensions.axis.data(), dimensions.rank);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    layout.missing[axis] = axis < axes && std::ranges::count(listed, axis) == 0;
    layout.staggered[axis] =
        axis < axes && !layout.missing[axis] && (static_cast<unsigned>(field.centring) >> axis) % 2 == 1;
    layout.extents[axis] = layout.missing[axis] ? 1 : points[axis] + (layout.staggered[axis] ? 1 : 0);
  }
  if (field.shape) {
    apply_shape(layout, field, name, listed, axes == 0);
  } else if (field.strides) {
    for (std::size_t axis = 0; axis < 3; ++axis)
      layout.strides[axis] = checked_bytes(field.element_bytes, (*field.strides)[axis]);
    add_components(layout, name, field.components, checked_bytes(field.element_bytes, field.strides->back()));
  } else {
    apply_dense_strides(layout, field, name, listed);
  }
  const std::size_t bytes = layout.span_bytes();
  if (bytes != 0 && (field.shape || field.strides)) check_elements_disjoint(layout, name);
  if (field.length && bytes > *field.length * field.element_bytes) {
    throw InvalidPointer(
        fmt::format("twinmem: {}: its container has {} elements, but the plan needs {}, ghosts included",
                    name, *field.length, divide_up(bytes, field.element_bytes)));
  }
  if (bytes > max_field_bytes) {
    throw OutOfMemory(fmt::format("twinmem: {} would span {}, and the limit is {}", name, format_bytes(bytes),
                                  format_bytes(max_field_bytes)));
  }
  return layout;
}

std::string_view name_of(Scalar scalar) {
  constexpr std::array<std::string_view, 7> names = {"plain bytes", "float",  "double", "int32",
                                                     "int64",       "uint32", "uint64"};
  return names.at(static_cast<std::size_t>(scalar));
}

std::string_view type_of(const FieldLayout& field) {
  return field.type_name != nullptr ? field.type_name : name_of(field.scalar);
}

std::string components_of(const FieldLayout& field) {
  std::span<const std::size_t> used = field.component_extents();
  while (used.size() > 1 && used.back() == 1) used = used.first(used.size() - 1);
  return fmt::format("{}", fmt::join(used, " x "));
}

std::string describe(const FieldLayout& field, FieldName name) {
  const std::size_t numbers =
      field.scalar == Scalar::Opaque ? 1 : field.element_bytes / scalar_bytes(field.scalar);
  return fmt::format(
      "{0} with elements of {1} bytes ({8}{2})\n{0} with {3} component(s)\n{0} {4}{5}\n{0} {6}{7}\n", name,
      field.element_bytes, type_of(field), components_of(field),
      field.is_staggered() ? "staggered in " : "cell-centred", letters_of(field.staggered),
      field.is_surface() ? "as a surface field without " : "with every axis", letters_of(field.missing),
      numbers == 1 || field.type_name != nullptr ? "" : fmt::format("{} x ", numbers));
}

void require_same_values(const FieldLayout& one, FieldName ones_name, const FieldLayout& other,
                         FieldName others_name) {
  constexpr FieldName any = {std::nullopt, "an array"};
  if (const auto lines = first_difference(describe(one, any), describe(other, any))) {
    throw Error(
        fmt::format("twinmem: {} is {}, but {} is {}", ones_name, lines->first, others_name, lines->second));
  }
}

std::optional<std::pair<std::string, std::string>> first_difference(const std::string& one,
                                                                    const std::string& other) {
  if (one == other) return std::nullopt;
  std::istringstream ones_lines(one);
  std::istringstream others_lines(other);
  std::pair<std::string, std::string> lines;
  while (lines.first == lines.second && std::getline(ones_lines, lines.first) &&
         std::getline(others_lines, lines.second)) {
  }
  return lines;
}

}  // namespace twinmem::mpi::detail
