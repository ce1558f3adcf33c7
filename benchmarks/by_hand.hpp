// The halo code that a competent team would write without twinmem.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <vector>

#include "harness.hpp"

namespace bench {

inline constexpr int halo_fields = 6;
inline constexpr int halo_depth = 2;

struct FieldPointers {
  double* field[halo_fields];  // NOLINT(*-avoid-c-arrays): a kernel argument
};

/// One field's part of one face, edge or corner.
struct Segment {
  int field;
  int from;  ///< the first owned cell to send
  int to;    ///< the first ghost that the same direction fills
  int nx, ny, nz;
  int offset;  ///< in the buffers, or -1 to copy within the rank
};

/// For periodic cubes on one or two ranks along x, so that there is one peer.
class HandWrittenHalo {
 public:
  enum class Style : std::uint8_t {
    Fused,     ///< one kernel packs straight into pinned memory, one message, one kernel unpacks
    GpuAware,  ///< the same with device buffers
    PerFace    ///< a pack, a copy and a message for each field and neighbour
  };

  HandWrittenHalo(MPI_Comm comm, int cells, Style style);
  void exchange(const FieldPointers& fields, cudaStream_t stream);

 private:
  void exchange_per_face(const FieldPointers& fields, cudaStream_t stream);

  MPI_Comm comm_;
  int side_;
  Style style_;
  int peer_ = 0;
  int count_ = 0;
  std::vector<Segment> segments_;
  RawMemory table_{nullptr, cudaFree};
  RawMemory pinned_{nullptr, cudaFree};
  RawMemory device_{nullptr, cudaFree};
};

/// Gather, copy to pinned memory, send to oneself, copy back, scatter.
class HandWrittenIndexed {
 public:
  HandWrittenIndexed(const std::vector<int>& sends, const std::vector<int>& receives);
  void exchange(double* field, cudaStream_t stream);

 private:
  int count_;
  RawMemory lists_;
  RawMemory pinned_;
  RawMemory device_;
};

}  // namespace bench
