// Works out what a field's `Boundary` rules write into the ghosts beyond a wall (a non-periodic boundary).
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pattern/field_layout.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// Throws `Error` unless a field's boundary rules suit its element type, and apply only to non-periodic axes
/// among the first `axes`.
void check_boundaries(const FieldSpec& field, FieldName name, std::size_t axes,
                      const std::array<bool, 3>& periodic);

/// Throws `Error` if the ghosts are so much deeper than the domain that listing the copies for its
/// reflections would take too long.
void check_reflection_count(const std::array<Walls, 3>& walls, const Point& depths, const FieldLayout& field,
                            std::size_t position);

/// Returns true if any rule computes values (`odd` or `constant`), rather than only copying bytes.
bool has_arithmetic_rule(const Boundaries& boundaries);

/// Describes a box of ghosts that are filled from other values of the same patch. No boundary rule writes
/// those source values, but they may be ghosts too.
struct WallFill {
  IndexBox target;
  Point source;        ///< Locates the source of the target's first value.
  Point step;          ///< Gives the step in the source for each step in the target: 1, -1 or 0.
  BoxCopy arithmetic;  ///< Holds the operation and its operands. `Combine::Fill` reads no source.

  /// Returns the box of source values that `part` of the target reads.
  IndexBox source_of(const IndexBox& part) const;
  /// Returns the part of the target that reads the source values in `read`.
  IndexBox target_of(const IndexBox& read) const;
};

/// Returns the fills that cover every value of `with_ghosts` that lies beyond a wall with a rule. The fills
/// give the same result as filling the axes one after another.
std::vector<WallFill> wall_fills(const std::array<Walls, 3>& walls, const IndexBox& with_ghosts,
                                 const FieldLayout& field);

}  // namespace twinmem::mpi::detail
