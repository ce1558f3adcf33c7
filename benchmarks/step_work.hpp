// The kernels of a time step and of a solver iteration on a cube with one layer of ghosts, and their halo and
// sums as a competent team would write them without twinmem.
#pragma once

#include <mpi.h>

#include <chrono>
#include <cstddef>

#include "harness.hpp"

namespace bench {

struct CubeKernels {
  int cells;  ///< owned, along each edge
  cudaStream_t stream;

  /// Ghosts included.
  int points() const { return (cells + 2) * (cells + 2) * (cells + 2); }

  /// A 7-point stencil.
  void relax(const double* u, double* next) const;
  void sum_squares(const double* u, double* sum) const;
  /// Depends on the sum, and leaves the values as they are.
  void scale(double* u, const double* sum) const;
  void stay_busy(std::chrono::nanoseconds time) const;
};

/// All six faces go to one peer: this rank, or the other of two.
class HandWrittenStep {
 public:
  HandWrittenStep(const CubeKernels& cube, int peer);

  /// Packs straight into pinned memory, waits, calls MPI and unpacks.
  void exchange(double* u);
  /// Downloads the rank's part and calls MPI. The result stays on the host, as for a kernel's argument.
  void allreduce(const double* part);

 private:
  CubeKernels cube_;
  int peer_;
  int count_;
  RawMemory buffers_;
  RawMemory sum_;
};

}  // namespace bench
