// Describes one call of an exchange apart from its arrays, and builds its signature, the text that ranks must
// agree on.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <twinmem/mpi/plan.hpp>

#include "pattern/field_layout.hpp"

namespace twinmem::mpi::detail {

/// Describes one `Reduction` by the positions of its fields in the call.
struct ReductionFields {
  ReductionKind kind;
  std::size_t first;
  std::size_t second;                     ///< `second` equals `first`, except in a dot product.
  std::optional<std::size_t> where = {};  ///< This field receives the `FieldIndex`.

  bool operator==(const ReductionFields&) const = default;
};

/// Says what a redistribution or a reduction does with each field. A halo exchange has the default, and both
/// reads and writes every field.
struct FieldRoles {
  /// The first `inputs` fields are only read, and only when a round starts. The others are only written.
  std::size_t inputs = 0;
  std::vector<ReductionFields> reductions = {};

  bool operator==(const FieldRoles&) const = default;
  /// Returns the name under which the program knows the field at `position`.
  FieldName name_of(std::size_t position) const;
};

/// Holds the arguments of one exchange, other than its arrays.
struct Call {
  Operation operation;
  int depth;
  std::array<bool, 3> axes = {true, true, true};
  FieldRoles roles = {};

  bool operator==(const Call&) const = default;
  Combine combine() const;
};

/// Throws `Error` unless the field's element type supports the call's reduction. The error message calls the
/// operation `name` and the field `subject`.
void require_operation(const Call& call, std::string_view name, const FieldLayout& field,
                       std::string_view subject);

/// Returns the signature of a call, with one line for each property, worded for use in an error message.
/// Throws `Error` if a field does not support the call's reduction.
std::string describe(const Call& call, std::span<const FieldLayout> fields);

}  // namespace twinmem::mpi::detail
