// Converts the Fortran module's domains and patches to C++. Fortran has one entry for each axis, gives boxes
// by their bounds, and counts indices from 1. The readers throw `Error` for a bad argument.
#pragma once

#include <array>
#include <climits>
#include <string_view>
#include <vector>

#include <twinmem/mpi/grid.hpp>

#include "arguments.hpp"

namespace twinmem::fortran {

/// Subtracts 1 from an index. `INT_MIN` would overflow, so it is returned unchanged for the plan to refuse.
inline int to_zero_based(int index) { return index == INT_MIN ? index : index - 1; }

/// Reads an array that has an entry for each of `axes` axes. Further axes, and all axes of an absent
/// argument, get `unused`.
template <class T>
std::array<T, 3> read_per_axis(Argument given, int axes, std::string_view name, T unused = {}) {
  std::vector<T> values = read_array<T>(given, name);
  if (given != nullptr && std::cmp_not_equal(values.size(), axes))
    detail::throw_error("'{}' needs one entry for each of {} axes, but has {}", name, axes, values.size());
  values.resize(3, unused);
  return {values[0], values[1], values[2]};
}

/// Reads a domain, which has as many axes as `cells` has entries. The other arguments may be absent.
mpi::Domain read_domain(Argument cells, Argument ghost, Argument periodic = nullptr,
                        Argument corners = nullptr);

/// Reads patches from their bounds, which errors call `prefix` followed by "lower" and "upper".
std::vector<mpi::Patch> read_patches(int axes, Argument lower, Argument upper, std::string_view prefix = {});

}  // namespace twinmem::fortran
