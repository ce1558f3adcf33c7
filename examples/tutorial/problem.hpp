// What every stage of the tutorial solves: diffusion on a periodic square, whose rows are dealt to a ring of
// ranks.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <vector>

#include "common/parallel.hpp"

namespace tutorial {

struct Problem {
  MPI_Comm ring = MPI_COMM_NULL;  ///< Cartesian, with one rank along a row
  int below = 0, above = 0;
  int width = 0, rows = 0;    ///< that this rank owns
  int steps = 0;              ///< an even number
  std::vector<double> start;  ///< with a row of ghosts at each end

  std::size_t row() const { return static_cast<std::size_t>(width); }
  std::size_t owned() const { return row() * static_cast<std::size_t>(rows); }
};

struct Outcome {
  std::vector<double> values;  ///< laid out as `Problem::start`
  double seconds = 0;          ///< of the steps alone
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

/// The program's own kernel. It takes device addresses.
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

/// From when all ranks are ready until `work` has returned.
template <class Work>
double seconds_for(const Problem& p, const Work& work) {
  MPI_Barrier(p.ring);
  const double start = MPI_Wtime();
  work();
  return MPI_Wtime() - start;
}

}  // namespace tutorial
