#include "pattern/field_layout.hpp"

#include <fmt/core.h>

#include <algorithm>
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

PerAxis dense_strides(const FieldSpec& field, std::size_t position, const PerAxis& extents) {
  const bool first = field.component_axis == ComponentAxis::First;
  PerAxis strides = {};
  strides[0] = checked_bytes(field.element_bytes, first ? field.components : 1);
  const std::size_t row = checked_bytes(strides[0], extents[0]);
  strides[1] = field.pitch_bytes.value_or(row);
  if (strides[1] < row) {
    throw Error(fmt::format("twinmem: field {}: its pitch of {} bytes is less than a row's {}", position,
                            strides[1], row));
  }
  strides[2] = checked_bytes(strides[1], extents[1]);
  strides[component_axis] = first ? field.element_bytes : checked_bytes(strides[2], extents[2]);
  return strides;
}

void check_elements_disjoint(const FieldLayout& layout, std::size_t position) {
  std::size_t covered_bytes = layout.element_bytes;
  for (const std::size_t axis : layout.order()) {
    if (layout.extents[axis] <= 1) continue;
    if (layout.strides[axis] < covered_bytes) {
      throw Error(
          fmt::format("twinmem: field {}: its strides are too small for {} x {} x {} values with ghosts",
                      position, layout.extents[0], layout.extents[1], layout.extents[2]));
    }
    covered_bytes += checked_bytes(layout.strides[axis], layout.extents[axis] - 1);
  }
}

/// Takes the strides and the number of components from an array's own shape. On a grid the extents must
/// match, since a field with another ghost width would exchange the wrong cells. With index lists (`axes` is
/// 0) the array may be longer than the plan needs.
void apply_shape(FieldLayout& layout, const FieldSpec& field, std::size_t position, std::size_t axes) {
  const ArrayShape& shape = *field.shape;
  const auto fail = [&](std::string_view reason) {
    std::string extents;
    for (std::size_t i = 0; i < shape.rank; ++i)
      extents += fmt::format("{}{}", i == 0 ? "" : " x ", shape.extents[i]);
    throw Error(fmt::format("twinmem: field {}: its extents are {}, but {}", position, extents, reason));
  };
  if (field.strides || field.pitch_bytes) fail("it was also given strides or a pitch; a View knows its own");
  const std::size_t spatial = std::min(shape.rank, std::max<std::size_t>(axes, 1));
  if (shape.rank > spatial + 1)
    fail(fmt::format("the plan has {} axes, and one more is for components", spatial));
  const bool has_components = shape.rank > spatial;
  const bool leading = has_components && field.component_axis == ComponentAxis::First;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::size_t dimension = axis + (leading ? 1 : 0);
    const std::size_t extent = axis < spatial ? shape.extents[dimension] : 1;
    if (axes == 0 ? extent < layout.extents[axis] : extent != layout.extents[axis]) {
      fail(fmt::format("the plan needs {} values, ghosts included, on axis {}", layout.extents[axis], axis));
    }
    if (axis < spatial) layout.strides[axis] = checked_bytes(field.element_bytes, shape.strides[dimension]);
  }
  const std::size_t dimension = leading ? 0 : spatial;
  layout.extents[component_axis] = has_components ? shape.extents[dimension] : 1;
  if (has_components)
    layout.strides[component_axis] = checked_bytes(field.element_bytes, shape.strides[dimension]);
  if (field.components != 1 && field.components != layout.extents[component_axis]) {
    fail(fmt::format("it was given {} components", field.components));
  }
}

std::string_view operation_name(Operation operation) {
  constexpr std::array<std::string_view, 5> names = {"Forward", "ReverseSum", "ReverseMin", "ReverseMax",
                                                     "SharedSum"};
  return names.at(static_cast<std::size_t>(operation));
}

std::string_view type_of(const FieldLayout& field) {
  return field.type_name != nullptr ? field.type_name : name_of(field.scalar);
}

}  // namespace

std::string_view name_of(Scalar scalar) {
  constexpr std::array<std::string_view, 7> names = {"plain bytes", "float",  "double", "int32",
                                                     "int64",       "uint32", "uint64"};
  return names.at(static_cast<std::size_t>(scalar));
}

std::size_t ArrayLayout::span_bytes(std::size_t element_bytes) const {
  std::size_t bytes = element_bytes;
  for (std::size_t axis = 0; axis < field_axes; ++axis) {
    if (extents[axis] == 0) return 0;
    bytes += checked_bytes(strides[axis], extents[axis] - 1);
  }
  return bytes;
}

PerAxis FieldLayout::order(const PerAxis& shortest) const {
  PerAxis axes = {0, 1, 2, 3};
  // The stride of an axis with one value means nothing, and may differ between ranks.
  std::ranges::sort(axes, {}, [&](std::size_t axis) {
    return std::pair(shortest[axis] > 1 ? strides[axis] : max_bytes, axis);
  });
  return axes;
}

FieldLayout layout_of(const FieldSpec& field, std::size_t position, const std::array<std::size_t, 3>& points,
                      std::size_t axes) {
  if (field.element_bytes == 0) {
    throw Error(fmt::format("twinmem: field {} is empty; make it with twinmem::mpi::field", position));
  }
  FieldLayout layout = {field.element_bytes, field.scalar, {}, {0, 0, 0, field.components}, {}};
  layout.complex = field.complex;
  layout.type_name = field.type_name;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    layout.staggered[axis] = axis < axes && (static_cast<unsigned>(field.centring) >> axis) % 2 == 1;
    layout.extents[axis] = points[axis] + (layout.staggered[axis] ? 1 : 0);
  }
  if (field.shape) {
    // A rank that is outside the grid has no extents to compare the shape with.
    if (points[1] != 0 || axes != 0) apply_shape(layout, field, position, axes);
  } else if (field.strides) {
    for (std::size_t axis = 0; axis < field_axes; ++axis) {
      layout.strides[axis] = checked_bytes(field.element_bytes, (*field.strides)[axis]);
    }
  } else {
    layout.strides = dense_strides(field, position, layout.extents);
  }
  const std::size_t bytes = layout.span_bytes();
  if (bytes != 0 && (field.shape || field.strides)) check_elements_disjoint(layout, position);
  if (field.length && bytes > *field.length * field.element_bytes) {
    throw InvalidPointer(fmt::format(
        "twinmem: field {}: its container has {} elements, but the plan needs {}, ghosts included", position,
        *field.length, divide_up(bytes, field.element_bytes)));
  }
  if (bytes > max_field_bytes) {
    throw OutOfMemory(fmt::format("twinmem: field {} would span {}, and the limit is {}", position,
                                  format_bytes(bytes), format_bytes(max_field_bytes)));
  }
  return layout;
}

Combine Call::combine() const {
  if (operation == Operation::Forward) return Combine::Replace;
  if (operation == Operation::ReverseMin) return Combine::Min;
  return operation == Operation::ReverseMax ? Combine::Max : Combine::Sum;
}

void require_operation(const Call& call, std::string_view name, const FieldLayout& field,
                       std::string_view subject) {
  if (call.combine() == Combine::Replace) return;
  if (field.scalar == Scalar::Opaque) {
    throw Error(
        fmt::format("twinmem: {}: elements of {} bytes ({}) have no {}; only float, double and integers "
                    "of 32 or 64 bits can be reduced; pass a structure of them as components",
                    subject, field.element_bytes, type_of(field), name));
  }
  if (field.complex && call.combine() != Combine::Sum) {
    throw Error(
        fmt::format("twinmem: {}: complex numbers have no {}, since they have no order; to compare "
                    "their parts, pass those as real numbers",
                    subject, name));
  }
}

std::string describe(const Call& call, std::span<const FieldLayout> fields) {
  std::string text = fmt::format("the operation {}\ndepth {}\n{} field(s)\n", operation_name(call.operation),
                                 call.depth, fields.size());
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const FieldLayout& field = fields[i];
    require_operation(call, operation_name(call.operation), field, fmt::format("field {}", i));
    std::string staggered;
    for (std::size_t axis = 0; axis < 3; ++axis)
      staggered += field.staggered[axis] ? std::string(1, "xyz"[axis]) : "";
    text += fmt::format("field {} with elements of {} bytes ({})\n", i, field.element_bytes, type_of(field));
    text += fmt::format("field {} with {} component(s)\n", i, field.extents[component_axis]);
    text +=
        fmt::format("field {} {}{}\n", i, staggered.empty() ? "cell-centred" : "staggered in ", staggered);
  }
  return text;
}

}  // namespace twinmem::mpi::detail
