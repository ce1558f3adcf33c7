#include "geometry.hpp"

#include <algorithm>

namespace twinmem::fortran {

mpi::Domain read_domain(Argument cells, Argument ghost, Argument periodic, Argument corners) {
  const std::size_t count = extent_of(cells, 0);
  if (count < 1 || count > 3)
    detail::throw_error("'cells' needs one entry for each of 1 to 3 axes, but has {}", count);
  const auto axes = static_cast<int>(count);
  return {axes, read_per_axis(cells, axes, "cells", 1), read_per_axis<int>(ghost, axes, "ghost"),
          read_per_axis<bool>(periodic, axes, "periodic"),
          read_scalar<bool>(corners, "corners").value_or(true)};
}

std::vector<mpi::Patch> read_patches(int given_axes, Argument lower, Argument upper,
                                     std::string_view prefix) {
  const auto axes = static_cast<std::size_t>(given_axes);
  const std::vector<int> firsts = read_array<int>(lower, "lower");
  const std::vector<int> lasts = read_array<int>(upper, "upper");
  if (extent_of(lower, 0) != axes || extent_of(upper, 0) != axes || firsts.size() != lasts.size())
    throw Error(fmt::format("{0}lower and {0}upper have the shape ({1}, patches)", prefix, axes));
  std::vector<mpi::Patch> patches(extent_of(lower, 1));
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    patches[i / axes].first.at(i % axes) = to_zero_based(firsts[i]);
    patches[i / axes].cells.at(i % axes) =
        static_cast<int>(std::clamp<std::int64_t>(std::int64_t{lasts[i]} - firsts[i] + 1, 0, INT_MAX));
  }
  return patches;
}

}  // namespace twinmem::fortran
