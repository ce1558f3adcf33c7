#include "pattern/domain.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <twinmem/error.hpp>

#include "pattern/subgrid.hpp"

namespace twinmem::mpi::detail {

Domain checked_domain(Domain domain) {
  if (domain.axes < 1 || domain.axes > 3)
    throw Error(fmt::format("a domain has 1 to 3 axes, not {}", domain.axes));
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (axis >= static_cast<std::size_t>(domain.axes)) {
      domain.cells[axis] = 1;
      domain.ghost[axis] = 0;
      domain.periodic[axis] = false;
    }
    if (domain.cells[axis] < 1 || domain.ghost[axis] < 0) {
      throw Error(fmt::format("the domain has {} cells and {} ghosts on axis {}; the least are 1 and 0",
                              domain.cells[axis], domain.ghost[axis], axis));
    }
  }
  return domain;
}

std::string describe(const Domain& domain) {
  std::string signature =
      fmt::format("{} axes\n{}\n", domain.axes, domain.corners ? "corners" : "no corners");
  for (std::size_t axis = 0; axis < 3; ++axis) {
    signature +=
        fmt::format("{1} cells on axis {0}\n{2} ghosts on axis {0}\n{3} axis {0}\n", axis, domain.cells[axis],
                    domain.ghost[axis], domain.periodic[axis] ? "a periodic" : "walls on");
  }
  return signature;
}

std::string describe(const Patch& patch, const Domain& domain) {
  const auto axes = static_cast<std::size_t>(domain.axes);
  return fmt::format("{} cells from ({})", fmt::join(std::span(patch.cells).first(axes), " x "),
                     fmt::join(std::span(patch.first).first(axes), ", "));
}

std::vector<Patch> checked_patches(std::span<const Patch> patches, const Domain& domain, Wrapping wrapping,
                                   std::string_view noun) {
  std::vector<Patch> all(patches.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    Patch& patch = all[i];
    std::copy_n(patches[i].first.begin(), domain.axes, patch.first.begin());
    std::copy_n(patches[i].cells.begin(), domain.axes, patch.cells.begin());
    const auto fail = [&](std::string_view problem) {
      throw Error(fmt::format("{} {}, of {}: {}", noun, i, describe(patch, domain), problem));
    };
    if (const std::string problem = size_error(patch.cells, domain.ghost); !problem.empty()) fail(problem);
    const IndexBox periods = periods_near(patch, domain);
    double copies = 1;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      copies *= static_cast<double>(periods.count(axis));
      if (wrapping == Wrapping::Allowed && domain.periodic[axis]) continue;
      if (patch.first[axis] < 0 || patch.first[axis] > domain.cells[axis] - patch.cells[axis]) {
        fail(fmt::format("it leaves the domain, which has {} cells on axis {}{}", domain.cells[axis], axis,
                         wrapping == Wrapping::Allowed ? " and is not periodic there" : ""));
      }
    }
    if (copies > max_ghost_reach)
      fail(fmt::format("with its ghosts, it reaches over more than {} periods", max_ghost_reach));
  }
  return all;
}

bool has_cells(const Patch& patch) { return std::ranges::count(patch.cells, 0) == 0; }

IndexBox with_margin(const Patch& patch, const std::array<int, 3>& margin) {
  IndexBox box;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    box.first[axis] = std::int64_t{patch.first[axis]} - margin[axis];
    box.end[axis] = std::int64_t{patch.first[axis]} + patch.cells[axis] + margin[axis];
  }
  return box;
}

IndexBox periods_near(const Patch& patch, const Domain& domain) {
  const IndexBox with_ghosts = with_margin(patch, domain.ghost);
  IndexBox periods = {{}, {1, 1, 1}};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!domain.periodic[axis]) continue;
    periods.first[axis] = image_of(with_ghosts.first[axis] - 1, domain.cells[axis]);
    periods.end[axis] = image_of(with_ghosts.end[axis], domain.cells[axis]) + 1;
  }
  return periods;
}

}  // namespace twinmem::mpi::detail
