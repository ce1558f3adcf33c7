// These types say which of a call's buffers matter on this rank, and which parts of them MPI reads and
// writes.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "mpi/handlers/arguments.hpp"

namespace twinmem::interpose {

/// Names the parameters that describe one buffer.
struct BufferParameters {
  Parameter address, count, type, counts, displacements, types;
};

/// Holds the part of a buffer that is for one peer, or the whole of a buffer that has no such parts.
struct BufferPart {
  std::uintptr_t address;
  MPI_Count count;
  MPI_Datatype type;
};

/// Returns true for the predefined types that most messages have, which are contiguous. The test makes no
/// call to MPI.
inline bool is_common_scalar(MPI_Datatype type) {
  return type == MPI_DOUBLE || type == MPI_BYTE || type == MPI_INT || type == MPI_FLOAT || type == MPI_CHAR ||
         type == MPI_DOUBLE_PRECISION || type == MPI_INTEGER || type == MPI_REAL;
}

/// Describes one buffer of a call.
struct BufferArgument {
  const BufferParameters* parameters;
  std::uintptr_t address;
  MPI_Count count;    ///< It is the count of each part, unless there are `counts`.
  MPI_Datatype type;  ///< It is the type of each part, unless there are `types`.
  Integers counts = {};
  Integers displacements = {};
  const MPI_Datatype* types = nullptr;
  std::size_t parts = 1;
  /// The parts are for neighbours. A part for `MPI_PROC_NULL` is never used, and may lie outside the array.
  bool is_for_neighbours = false;

  bool is_read = false;     ///< The staged copy needs the buffer's contents before the call.
  bool is_written = false;  ///< The buffer needs the staged copy's contents after the call.
  /// With `MPI_IN_PLACE`, MPI only reads this rank's own part of a buffer that it writes.
  std::optional<std::size_t> own_part = {};
  /// With `MPI_IN_PLACE`, `MPI_Reduce_scatter` writes only this many of the elements that it reads.
  std::optional<MPI_Count> written_count = {};
  /// The packed side of `MPI_Pack` starts this many bytes after the address that the program gives.
  MPI_Count position = 0;

  BufferPart part(std::size_t index) const;
};

/// Lists the buffers of a call that MPI would use on this rank. The arguments of its other buffers are never
/// read. The list is empty if an argument is so plainly wrong that MPI will refuse the call.
class CallBuffers {
 public:
  static constexpr std::size_t most = 3;

  explicit CallBuffers(const Arguments& arguments);

  std::span<const BufferArgument> all() const { return {buffers_.data(), size_}; }

 private:
  void add_for_message();
  void add_for_collective();
  void add_for_reduction();
  void add_for_mpi_pack();
  void add_for_one_sided();
  /// Adds a buffer of `parts` parts, which MPI reads if it is `SendBuf`, and writes if it is `RecvBuf`.
  BufferArgument& add(const BufferParameters& parameters, int parts = 1);
  BufferArgument& add_bytes(const BufferParameters& parameters, MPI_Count bytes);

  const Arguments& arguments_;
  bool is_valid_ = true;
  std::size_t size_ = 0;
  std::array<BufferArgument, most> buffers_;
};

}  // namespace twinmem::interpose
