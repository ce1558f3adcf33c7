// Declares a pencil transpose as a competent team would write it without twinmem.
#pragma once

#include <cstddef>

#include "harness.hpp"

namespace bench {

/// Turns x-pencils with x fastest into y-pencils with y fastest, on two ranks. The x-pencils divide the y
/// axis of a cube of doubles, and the y-pencils divide its x axis. Both calls only enqueue their unpacking.
class HandWrittenPencils {
 public:
  static constexpr int cells = 256;

  HandWrittenPencils(int rank, cudaStream_t stream);

  /// Packs both halves of `from`, downloads them to pinned memory, calls `MPI_Alltoall`, uploads and unpacks.
  void with_alltoall(const double* from, double* to);
  /// Sends only the peer's half, with `MPI_Alltoallv`. The rank transposes its own half on the device
  /// meanwhile.
  void with_alltoallv(const double* from, double* to);

 private:
  int rank_;
  cudaStream_t stream_;
  RawMemory device_;
  RawMemory outgoing_;
  RawMemory incoming_;
};

}  // namespace bench
