#pragma once

#include <cstddef>
#include <cstdio>
#include <exception>
#include <span>
#include <stdexcept>
#include <string>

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

/// Every rank throws this error together, so the program can end without `MPI_Abort`.
struct CollectiveError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Calls `work` on rank 0. If that throws, every rank throws a `CollectiveError` with `context` and the
/// cause.
template <class Work>
void on_rank_0(const World& world, const std::string& context, const Work& work) {
  std::string message;
  try {
    if (world.rank == 0) work();
  } catch (const std::exception& error) {
    message = context + ": " + error.what();
  }
  auto length = static_cast<int>(message.size());
  MPI_Bcast(&length, 1, MPI_INT, 0, MPI_COMM_WORLD);
  if (length == 0) return;
  message.resize(static_cast<std::size_t>(length));
  MPI_Bcast(message.data(), length, MPI_CHAR, 0, MPI_COMM_WORLD);
  throw CollectiveError(message);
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
    if (dynamic_cast<const CollectiveError*>(&error) == nullptr) MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  return status;
}

}  // namespace example
