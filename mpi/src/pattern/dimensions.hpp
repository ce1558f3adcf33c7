// Works out which dimension of an array is which axis of a plan, and which dimensions hold components.
#pragma once

#include <fmt/core.h>

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include <twinmem/mpi/field.hpp>

namespace twinmem::mpi::detail {

/// Names one of a call's fields in an error message, as in "field 2" or "target 0".
struct FieldName {
  std::optional<std::size_t> number;
  std::string_view noun = "field";
};

/// The axes 0 to 2 of a field are spatial, and its axes of components start at this one.
inline constexpr std::size_t component_axis = 3;

/// Gives each dimension of an array its axis, which is `component_axis` for every dimension of components.
/// The dimensions of a View are in the order of its indices, and those of a pointer start with the fastest.
struct Dimensions {
  std::size_t rank = 0;
  std::array<std::size_t, ArrayShape::max_rank> axis = {};

  void append(std::size_t next_axis) { axis.at(rank++) = next_axis; }
};

/// Returns the dimensions of `field` in a plan with that many `axes`. Throws `Error` for a bad order or bad
/// letters.
Dimensions dimensions_of(const FieldSpec& field, FieldName name, std::size_t axes);

}  // namespace twinmem::mpi::detail

template <>
struct fmt::formatter<twinmem::mpi::detail::FieldName> : formatter<std::string_view> {
  static format_context::iterator format(const twinmem::mpi::detail::FieldName& name,
                                         format_context& context) {
    if (!name.number) return fmt::format_to(context.out(), "{}", name.noun);
    return fmt::format_to(context.out(), "{} {}", name.noun, *name.number);
  }
};
