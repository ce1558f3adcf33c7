// What a field's boundaries write into the ghosts beyond a wall.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pattern/field_layout.hpp"
#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

/// Throws `Error` unless a field's boundaries suit its elements, and lie on axes that are among the first
/// `axes` and not periodic.
void check_boundaries(const FieldSpec& field, std::size_t position, std::size_t axes,
                      const std::array<bool, 3>& periodic);

/// Throws `Error` if the ghosts are so much deeper than the domain that the boxes for its mirror images would
/// take long to list.
void refuse_too_many_images(const std::array<Walls, 3>& walls, const std::array<int, 3>& ghost, int depth,
                            const FieldLayout& field, std::size_t position);

/// Whether any boundary writes numbers of its own.
bool computes(const Boundaries& boundaries);

/// Ghosts that take their values from other values of the same patch, which no boundary writes. Those may be
/// ghosts too.
struct WallFill {
  IndexBox target;
  Point source;        ///< of the target's first value
  Point step;          ///< of the source, for a step of the target: 1, -1 or 0
  BoxCopy arithmetic;  ///< if it fills in a constant, there is no source

  /// All that a part of the target reads.
  IndexBox source_of(const IndexBox& part) const;
  /// The part of the target that reads this part of the source.
  IndexBox target_of(const IndexBox& read) const;
};

/// Covers all of `reach` that lies beyond a wall with a rule. The result is as if axes were filled in turn.
std::vector<WallFill> wall_fills(const std::array<Walls, 3>& walls, const IndexBox& reach,
                                 const FieldLayout& field);

}  // namespace twinmem::mpi::detail
