// Describes one rank's part of a structured grid, and has the host's loops over it.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <twinmem/mpi.hpp>

namespace example {

using Point = std::array<int, 3>;

/// Holds this rank's patch of a domain. Its arrays are dense, have the domain's ghosts, and have x fastest.
struct Block {
  /// Returns the length of an array along `axis`, with ghosts.
  std::size_t extent(std::size_t axis) const {
    return static_cast<std::size_t>(patch.cells[axis]) + (2 * static_cast<std::size_t>(domain.ghost[axis]));
  }
  std::size_t points() const { return extent(0) * extent(1) * extent(2); }
  twinmem::mpi::Layout layout() const { return {{patch}, domain.ghost}; }

  /// Calls `visit(index in the array, global cell)` for each owned cell.
  template <class Visit>
  void for_each_cell(const Visit& visit) const {
    const auto index = [&](std::size_t axis, int cell) {
      return static_cast<std::size_t>(cell) + static_cast<std::size_t>(domain.ghost[axis]);
    };
    for (int z = 0; z < patch.cells[2]; ++z) {
      for (int y = 0; y < patch.cells[1]; ++y) {
        for (int x = 0; x < patch.cells[0]; ++x) {
          visit((((index(2, z) * extent(1)) + index(1, y)) * extent(0)) + index(0, x),
                Point{patch.first[0] + x, patch.first[1] + y, patch.first[2] + z});
        }
      }
    }
  }

  twinmem::mpi::Domain domain;
  twinmem::mpi::Patch patch;
};

/// Adds to a block the Cartesian communicator that a `HaloPlan` needs.
struct CartesianBlock : Block {
  CartesianBlock(const twinmem::mpi::Domain& whole, int rank_count)
      : Block{whole, twinmem::mpi::decompose(MPI_COMM_WORLD, whole)},
        ranks(twinmem::mpi::arrange_ranks(rank_count, whole)) {
    const Point periodic = {whole.periodic[0], whole.periodic[1], whole.periodic[2]};
    MPI_Cart_create(MPI_COMM_WORLD, 3, ranks.data(), periodic.data(), /*reorder=*/0, &comm);
  }
  CartesianBlock(const CartesianBlock&) = delete;
  CartesianBlock& operator=(const CartesianBlock&) = delete;
  ~CartesianBlock() { MPI_Comm_free(&comm); }

  Point ranks;
  MPI_Comm comm = MPI_COMM_NULL;
};

/// Returns the largest `error_of(index in the array, global cell)` of all ranks, or NaN if any of them is
/// NaN.
template <class ErrorOf>
double largest_error(twinmem::mpi::Plan& plan, const Block& block, const ErrorOf& error_of) {
  std::vector<double> errors(block.points());
  block.for_each_cell([&](std::size_t i, const Point& cell) { errors[i] = error_of(i, cell); });
  return plan.reduce({twinmem::mpi::Reduction::max(twinmem::mpi::field(errors.data()))})[0];
}

/// Returns a hash of all ranks' host values. It is a wrapping sum, so the decomposition does not change it.
inline std::uint64_t checksum(const Block& block, const twinmem::Array<double>& values) {
  const auto wide = [](int number) { return static_cast<std::uint64_t>(number); };
  const Point& cells = block.domain.cells;
  std::uint64_t sum = 0;
  block.for_each_cell([&](std::size_t i, const Point& cell) {
    const std::uint64_t id =
        (((wide(cell[2]) * wide(cells[1])) + wide(cell[1])) * wide(cells[0])) + wide(cell[0]);
    sum += std::bit_cast<std::uint64_t>(values[i]) * ((2 * id) + 1);
  });
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}

}  // namespace example
