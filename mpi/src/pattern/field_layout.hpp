#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <twinmem/error.hpp>
#include <twinmem/mpi/plan.hpp>

#include "services/boxes.hpp"
#include "services/sizes.hpp"

namespace twinmem::mpi::detail {

using namespace twinmem::detail::services;  // NOLINT(google-build-using-namespace): the door into core

/// Three of space, and the components.
inline constexpr std::size_t field_axes = 4;
inline constexpr std::size_t component_axis = 3;
/// More than a rank has, so that a wild number is refused before anything is built from it.
inline constexpr std::size_t max_field_bytes = 16 * kib * gib;
using PerAxis = std::array<std::size_t, field_axes>;

/// One array of a field.
struct ArrayLayout {
  PerAxis extents;
  PerAxis strides;         ///< in bytes
  std::size_t offset = 0;  ///< from the field's base, which is the lowest address of any of its arrays

  bool operator==(const ArrayLayout&) const = default;
  /// From its first byte to its last.
  std::size_t span_bytes(std::size_t element_bytes) const;
};

/// All that a field's packing depends on: everything but its base.
struct FieldLayout {
  std::size_t element_bytes;
  Scalar scalar;
  std::array<bool, 3> staggered;
  PerAxis extents;  ///< of its first array that has values
  PerAxis strides;
  Side side = Side::Host;
  bool complex = false;  ///< its numbers are pairs of `scalar`
  Boundaries boundaries = {};
  std::vector<ArrayLayout> arrays = {};  ///< if it was given as a list, one for each patch
  const char* type_name = nullptr;       ///< as in `FieldSpec`

  bool operator==(const FieldLayout&) const = default;

  ArrayLayout array(std::size_t patch) const {
    return arrays.empty() ? ArrayLayout{extents, strides} : arrays[patch];
  }
  std::size_t span_bytes() const { return ArrayLayout{extents, strides}.span_bytes(element_bytes); }
  /// The axes from fastest to slowest. Messages keep that order, so that packing reads memory in order.
  /// `shortest` are the least extents that any of its arrays has, here or on a peer.
  PerAxis order(const PerAxis& shortest) const;
  PerAxis order() const { return order(extents); }
};

/// `points` are the extents of a cell-centred field, of which the first `axes` can be staggered.
FieldLayout layout_of(const FieldSpec& field, std::size_t position, const std::array<std::size_t, 3>& points,
                      std::size_t axes);

/// What one exchange asks for, besides its fields.
struct Call {
  Operation operation;
  int depth;

  bool operator==(const Call&) const = default;
  Combine combine() const;
};

std::string_view name_of(Scalar scalar);

/// Throws `Error` unless the field's elements have the arithmetic of the call. `name` is the operation's, and
/// `subject` the field's.
void require_operation(const Call& call, std::string_view name, const FieldLayout& field,
                       std::string_view subject);

/// Throws as `require_operation` does. Returns what two ranks must agree on, a line for each thing, in words
/// fit for an error message.
std::string describe(const Call& call, std::span<const FieldLayout> fields);

}  // namespace twinmem::mpi::detail
