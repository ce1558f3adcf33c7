// Checks a `Domain` and its patches, and finds the periodic images of the domain that a box reaches.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <twinmem/mpi/grid.hpp>

#include "pattern/index_box.hpp"

namespace twinmem::mpi::detail {

/// Returns `domain` with one cell and no ghosts on each unused axis. Throws `Error` if the domain is invalid.
Domain checked_domain(Domain domain);
/// Returns the signature of `domain`, with one line for each property that ranks must agree on.
std::string describe(const Domain& domain);
std::string describe(const Patch& patch, const Domain& domain);

/// Says whether a patch may reach across a periodic edge.
enum class Wrapping : std::uint8_t { Refused, Allowed };

/// Returns `patches` with one cell on each unused axis. Throws `Error` for a patch that leaves the domain, or
/// that no array could hold. The error message calls each patch a `noun`.
std::vector<Patch> checked_patches(std::span<const Patch> patches, const Domain& domain,
                                   Wrapping wrapping = Wrapping::Refused, std::string_view noun = "patch");

bool has_cells(const Patch& patch);
/// Returns the box of `patch`, grown by `margin`.
IndexBox with_margin(const Patch& patch, const std::array<int, 3>& margin);
inline IndexBox box_of(const Patch& patch) { return with_margin(patch, {}); }

/// Returns the number of the periodic image in which `index` lies. Image 0 is the domain itself.
inline std::int64_t image_of(std::int64_t index, std::int64_t cells) {
  return (index < 0 ? index - cells + 1 : index) / cells;
}
/// Returns the range of periodic images of the domain that the patch with its ghosts overlaps or touches.
IndexBox periods_near(const Patch& patch, const Domain& domain);

}  // namespace twinmem::mpi::detail
