#pragma once

#include <mpi.h>

#include <functional>

#include "harness.hpp"

namespace bench {

/// Starts MPI and calls `run`, with only rank 0 printing. `release` frees whatever must not outlive MPI.
inline int run_on_ranks(
    int argc, char** argv, const std::function<void(int rank, int ranks)>& add_contests,
    const std::function<void()>& release = [] {}) {
  int level = 0;
  int rank = 0;
  int ranks = 1;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int status = run(argc, argv, [&] { add_contests(rank, ranks); }, rank == 0);
  if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);
  release();
  MPI_Finalize();
  return status;
}

}  // namespace bench
