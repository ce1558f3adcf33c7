// Turns the user's description of a field into checked extents and strides.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <twinmem/error.hpp>
#include <twinmem/types.hpp>

#include "core/types.hpp"
#include "pattern/dimensions.hpp"

namespace twinmem::mpi::detail {

/// A field has three spatial axes and four axes of components. An axis that it does not use has one value.
inline constexpr std::size_t field_axes = 7;
/// This limit exceeds any rank's memory. It rejects an absurd size before anything is built from that size.
inline constexpr std::size_t max_field_bytes = 16 * kib * gib;
using PerAxis = std::array<std::size_t, field_axes>;
/// Lists a field's axes from the fastest to the slowest.
using AxisOrder = std::array<std::uint8_t, field_axes>;

/// Describes the memory layout of one array of a field.
struct ArrayLayout {
  PerAxis extents;
  PerAxis strides;  ///< The strides are in bytes.
  /// Counts bytes from the field's base, which is the lowest address of any of the field's arrays.
  std::size_t offset = 0;

  bool operator==(const ArrayLayout&) const = default;
  /// Returns the number of bytes from the array's first byte to its last.
  std::size_t span_bytes(std::size_t element_bytes) const;
};

/// Holds everything that the packing of a field depends on, except the field's base address.
struct FieldLayout {
  std::size_t element_bytes;
  Scalar scalar;
  std::array<bool, 3> staggered;
  PerAxis extents;  ///< `extents` and `strides` describe the first array that is not empty.
  PerAxis strides;
  /// Says whether the host or a kernel reads and writes the field.
  Side side = Side::Host;
  bool complex = false;  ///< `complex` is true if each number is a pair of `scalar`.
  Boundaries boundaries = {};
  /// `arrays` has one layout for each patch if the field came from `patch_field`, and is otherwise empty.
  std::vector<ArrayLayout> arrays = {};
  const char* type_name = nullptr;  ///< `type_name` is a copy of `FieldSpec::type_name`.
  /// Marks the plan's axes that a surface field lacks. The field has one value and no ghosts on such an axis.
  std::array<bool, 3> missing = {};
  /// The field lies in pinned host memory, although its `side` is the device.
  bool is_mapped = false;

  bool operator==(const FieldLayout&) const = default;

  ArrayLayout array(std::size_t patch) const {
    return arrays.empty() ? ArrayLayout{extents, strides} : arrays[patch];
  }
  std::size_t array_count() const { return arrays.empty() ? 1 : arrays.size(); }
  std::size_t span_bytes() const { return ArrayLayout{extents, strides}.span_bytes(element_bytes); }
  bool is_staggered() const { return staggered != std::array<bool, 3>{}; }
  bool is_surface() const { return missing != std::array<bool, 3>{}; }
  std::span<const std::size_t> component_extents() const {
    return std::span(extents).subspan(component_axis);
  }
  /// Returns the number of elements at each point.
  std::size_t components() const;
  AxisOrder order() const;
};

/// Checks `field` and returns its layout. `points` holds the extents of a cell-centred array with its ghosts,
/// and the first `axes` axes can be staggered. With no axes, the field is a list of entries.
FieldLayout layout_of(const FieldSpec& field, FieldName name, const std::array<std::size_t, 3>& points,
                      std::size_t axes);

/// Returns the layout of a field that has no values on this rank.
FieldLayout empty_layout_of(const FieldSpec& field, FieldName name);

std::string_view name_of(Scalar scalar);
/// Returns the name of the field's element type.
std::string_view type_of(const FieldLayout& field);
/// Returns the field's components as text, such as "3" or "40 x 5".
std::string components_of(const FieldLayout& field);

/// Returns a line for each property of the field that all ranks must agree on, worded for use in an error
/// message.
std::string describe(const FieldLayout& field, FieldName name);
/// Throws `Error` if the descriptions of two fields differ.
void require_same_values(const FieldLayout& one, FieldName ones_name, const FieldLayout& other,
                         FieldName others_name);
/// Returns the first line in which two texts differ, if any does.
std::optional<std::pair<std::string, std::string>> first_difference(const std::string& one,
                                                                    const std::string& other);

}  // namespace twinmem::mpi::detail
