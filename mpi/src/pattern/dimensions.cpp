#include "pattern/dimensions.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

namespace twinmem::mpi::detail {
namespace {

constexpr std::array natural_order = {0, 1, 2};

Dimensions from_letters(const FieldSpec& field, FieldName name, std::size_t axes) {
  const std::string_view letters = field.dimensions.value().letters;
  const auto fail = [&](std::string_view problem) {
    throw Error(fmt::format("twinmem: {}: its dimensions are \"{}\", but {}", name, letters, problem));
  };
  if (field.order || field.strides) fail("it was also given an order or strides");
  Dimensions dimensions;
  std::array<bool, 3> named = {};
  for (const char letter : letters) {
    const auto code = static_cast<unsigned char>(letter);
    if (letter == ',' || std::isspace(code) != 0) continue;
    const std::size_t axis = std::string_view("xyzc").find(static_cast<char>(std::tolower(code)));
    if (axis == std::string_view::npos) fail("the letters are x, y and z for axes, and c for components");
    if (axis != component_axis && std::exchange(named.at(axis), true)) fail("an axis can appear only once");
    if (dimensions.rank == ArrayShape::max_rank)
      fail(fmt::format("a field has at most {}", ArrayShape::max_rank));
    dimensions.append(axis < axes ? axis : component_axis);
  }
  if (std::ranges::count(std::span(named).first(axes), true) == 0)
    fail("none of them is an axis of the plan");
  if (field.shape && field.shape->rank != dimensions.rank)
    fail(fmt::format("the array has {} dimension(s)", field.shape->rank));
  return dimensions;
}

Dimensions of_pointer(const FieldSpec& field) {
  Dimensions dimensions;
  if (field.component_axis == ComponentAxis::First) dimensions.append(component_axis);
  for (const int axis : field.order.value_or(natural_order))
    dimensions.append(static_cast<std::size_t>(axis));
  if (field.component_axis == ComponentAxis::Last) dimensions.append(component_axis);
  return dimensions;
}

/// A View has a dimension for each axis of its order, up to the last one that the plan has. With the order
/// (0, 2, 1) on a plan of two axes, it thus has three, and the one for axis 2 holds components.
Dimensions of_view(const FieldSpec& field, std::size_t axes) {
  const ArrayShape& shape = field.shape.value();
  std::array order = field.order.value_or(natural_order);
  std::size_t spatial = order.size();
  while (std::cmp_greater_equal(order.at(spatial - 1), axes)) --spatial;
  if (shape.rank < spatial) {
    const auto is_missing = [&](int axis) { return std::cmp_greater_equal(axis, shape.rank); };
    spatial = order.size() - std::ranges::remove_if(order, is_missing).size();
  }

  std::array<std::size_t, 3> indices = {};
  const std::size_t first = field.component_axis == ComponentAxis::First ? shape.rank - spatial : 0;
  std::iota(indices.begin(), indices.end(), first);
  // A dimension of length 1 has the same stride as the next slower one, so the lengths break ties.
  const auto key = [&](std::size_t i) { return std::tuple(shape.strides.at(i), shape.extents.at(i), i); };
  if (field.order) std::ranges::sort(std::span(indices).first(spatial), {}, key);

  Dimensions dimensions = {shape.rank};
  dimensions.axis.fill(component_axis);
  for (std::size_t i = 0; i < spatial; ++i) {
    if (std::cmp_less(order.at(i), axes))
      dimensions.axis.at(indices.at(i)) = static_cast<std::size_t>(order.at(i));
  }
  return dimensions;
}

}  // namespace

Dimensions dimensions_of(const FieldSpec& field, FieldName name, std::size_t axes) {
  if (field.order && !std::ranges::is_permutation(*field.order, natural_order)) {
    throw Error(fmt::format("twinmem: {}: its order is ({}), but must have each of the axes 0, 1 and 2", name,
                            fmt::join(*field.order, ", ")));
  }
  if (field.order && field.strides)
    throw Error(fmt::format("twinmem: {} was given both an order and strides; give only one", name));
  if (field.dimensions) return from_letters(field, name, axes);
  return field.shape ? of_view(field, axes) : of_pointer(field);
}

}  // namespace twinmem::mpi::detail
