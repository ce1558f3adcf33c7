#pragma once

#include <cstddef>
#include <cstdio>
#include <exception>
#include <span>

#include <twinmem/mpi.hpp>

namespace example {

struct World {
  int rank = 0;
  int size = 1;
  std::span<char*> arguments;
};

/// Part `index` of `parts` nearly equal ones starts here.
inline int share_start(int total, int parts, int index) {
  return static_cast<int>(static_cast<long long>(total) * index / parts);
}

/// Runs `program(world)` between `MPI_Init` and `MPI_Finalize`, with a device selected.
template <class Program>
int run_on_ranks(int argc, char** argv, const Program& program) {
  int thread_level = 0;  // bound exchanges between nodes need the highest, or they block
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &thread_level);
  World world = {.arguments = {argv, static_cast<std::size_t>(argc)}};
  MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world.size);
  int status = 1;
  try {
    twinmem::mpi::select_device(MPI_COMM_WORLD);
    status = program(world);
    twinmem::finalize();
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "rank %d: %s\n", world.rank, error.what()));
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  return status;
}

}  // namespace example
