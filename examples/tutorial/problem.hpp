// Every stage of the tutorial solves diffusion on a periodic square. The ranks form a ring, and each rank
// owns a range of rows.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <vector>

#include "common/parallel.hpp"

namespace tutorial {

struct Problem {
  MPI_Comm ring = MPI_COMM_NULL;  ///< `ring` is Cartesian, and does not divide the rows.
  int below = 0, above = 0;
  int width = 0, rows = 0;    ///< This rank owns `rows` rows of `width` cells.
  int steps = 0;              ///< The number of steps is even.
  std::vector<double> start;  ///< The starting values have a row of ghosts at each end.

  std::size_t row() const { return static_cast<std::size_t>(width); }
  std::size_t owned() const { return row() * static_cast<std::size_t>(rows); }
};

struct Outcome {
  std::vector<double> values;  ///< `values` has the layout of `Problem::start`.
  double seconds = 0;          ///< The steps took this long, without the setup.
};

struct Diffusion {
  const double* from;
  double* to;
  std::size_t row;

  TWINMEM_PORTABLE void operator()(std::size_t cell) const {
    const std::size_t i = cell + row, x = cell % row;
    const double sides = from[i - x + ((x + row - 1) % row)] + from[i - x + ((x + 1) % row)];
    to[i] = (sides + from[i - row] + from[i + row] + (4 * from[i])) / 8;
  }
};

/// Launches the program's own kernel. `from` and `to` are device addresses.
inline void diffuse(const Problem& p, const double* from, double* to, twinmem::Stream stream) {
  example::parallel_for(p.owned(), stream, Diffusion{from, to, p.row()});
}

/// Sends this rank's first and last rows to its neighbours' ghosts, all on the host.
inline void swap_rows(const Problem& p, double* u) {
  MPI_Sendrecv(u + p.row(), p.width, MPI_DOUBLE, p.below, 0, u + p.row() + p.owned(), p.width, MPI_DOUBLE,
               p.above, 0, p.ring, MPI_STATUS_IGNORE);
  MPI_Sendrecv(u + p.owned(), p.width, MPI_DOUBLE, p.above, 1, u, p.width, MPI_DOUBLE, p.below, 1, p.ring,
               MPI_STATUS_IGNORE);
}

/// Returns the seconds that `work` takes, counted from a barrier.
template <class Work>
double seconds_for(const Problem& p, const Work& work) {
  MPI_Barrier(p.ring);
  const double start = MPI_Wtime();
  work();
  return MPI_Wtime() - start;
}

}  // namespace tutorial
