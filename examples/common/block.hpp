#pragma once

#include <array>
#include <cstddef>

#include "common/ranks.hpp"

namespace example {

using Point = std::array<int, 3>;

/// This rank's part of a cube, with one layer of ghosts.
struct Block {
  Block(const World& world, int size, bool is_periodic) {
    MPI_Dims_create(world.size, 3, ranks.data());
    Point periodic = {};
    periodic.fill(is_periodic ? 1 : 0);
    MPI_Cart_create(MPI_COMM_WORLD, 3, ranks.data(), periodic.data(), 0, &comm);
    Point here = {};
    MPI_Cart_coords(comm, world.rank, 3, here.data());
    for (std::size_t axis = 0; axis < 3; ++axis) {
      origin[axis] = share_start(size, ranks[axis], here[axis]);
      cells[axis] = share_start(size, ranks[axis], here[axis] + 1) - origin[axis];
      points *= static_cast<std::size_t>(cells[axis] + 2);
    }
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { MPI_Comm_free(&comm); }

  /// Calls `visit(index in the array, global cell)` for each owned cell.
  template <class Visit>
  void for_each_cell(const Visit& visit) const {
    const auto row = static_cast<std::size_t>(cells[0]) + 2;
    const auto rows = static_cast<std::size_t>(cells[1]) + 2;
    for (int z = 0; z < cells[2]; ++z) {
      for (int y = 0; y < cells[1]; ++y) {
        std::size_t index =
            (((static_cast<std::size_t>(z + 1) * rows) + static_cast<std::size_t>(y + 1)) * row) + 1;
        for (int x = 0; x < cells[0]; ++x) visit(index++, Point{origin[0] + x, origin[1] + y, origin[2] + z});
      }
    }
  }

  MPI_Comm comm = MPI_COMM_NULL;
  Point ranks = {};
  Point origin = {};
  Point cells = {};
  std::size_t points = 1;
};

}  // namespace example
