// Turns the user's description of a field into checked extents and strides, and builds the signature of a
// call, the text that ranks must agree on.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <twinmem/error.hpp>
#include <twinmem/mpi/plan.hpp>

#include "core/types.hpp"

namespace twinmem::mpi::detail {

/// A field has three spatial axes and one axis for its components.
inline constexpr std::size_t field_axes = 4;
inline constexpr std::size_t component_axis = 3;
/// This limit exceeds any rank's memory. It rejects an absurd size before anything is built from that size.
inline constexpr std::size_t max_field_bytes = 16 * kib * gib;
using PerAxis = std::array<std::size_t, field_axes>;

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
  Side side = Side::Host;
  bool complex = false;  ///< `complex` is true if each number is a pair of `scalar`.
  Boundaries boundaries = {};
  /// `arrays` has one layout for each patch if the field came from `patch_field`, and is otherwise empty.
  std::vector<ArrayLayout> arrays = {};
  const char* type_name = nullptr;  ///< `type_name` is a copy of `FieldSpec::type_name`.

  bool operator==(const FieldLayout&) const = default;

  ArrayLayout array(std::size_t patch) const {
    return arrays.empty() ? ArrayLayout{extents, strides} : arrays[patch];
  }
  std::size_t span_bytes() const { return ArrayLayout{extents, strides}.span_bytes(element_bytes); }
  /// Returns the axes from fastest to slowest. Messages keep that order, so that packing reads memory
  /// sequentially. `shortest` holds the least extents of any array of the field, on this rank or on a peer.
  PerAxis order(const PerAxis& shortest) const;
  PerAxis order() const { return order(extents); }
};

/// Checks `field` and returns its layout. `points` holds the extents of a cell-centred array with its ghosts,
/// and the first `axes` axes can be staggered. Error messages name the field by `position`.
FieldLayout layout_of(const FieldSpec& field, std::size_t position, const std::array<std::size_t, 3>& points,
                      std::size_t axes);

/// Holds the arguments of one exchange, other than its fields.
struct Call {
  Operation operation;
  int depth;

  bool operator==(const Call&) const = default;
  Combine combine() const;
};

std::string_view name_of(Scalar scalar);

/// Throws `Error` unless the field's element type supports the call's reduction. The error message calls the
/// operation `name` and the field `subject`.
void require_operation(const Call& call, std::string_view name, const FieldLayout& field,
                       std::string_view subject);

/// Returns the signature of a call, with one line for each property, worded for use in an error message.
/// Throws `Error` if a field does not support the call's reduction.
std::string describe(const Call& call, std::span<const FieldLayout> fields);

}  // namespace twinmem::mpi::detail
