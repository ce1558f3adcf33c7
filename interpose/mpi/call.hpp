// These types describe an intercepted MPI call. They name no type of MPI's, because the entry points must
// also pass on the calls of an MPI that twinmem was not built with.
//
// The library of entry points and twinmem_mpi share these types, so changing one needs a new SONAME.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <tuple>

namespace twinmem::interpose {

/// Holds one argument. MPI's arguments are all integers or pointers, and each takes one register or stack
/// slot.
using Word = std::uintptr_t;
/// `MPI_Rget_accumulate` has the most arguments.
using Words = std::array<Word, 13>;

/// Points to any MPI function. A C function ignores the arguments that follow its own.
using MpiFunction = int (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

inline int invoke(MpiFunction function, const Words& words) { return std::apply(function, words); }

/// Says what a call does with its buffers.
enum class Operation : std::uint8_t {
  // Point to point
  PointToPoint,  ///< The call sends `SendBuf`, receives into `RecvBuf`, or does both.
  Replace,       ///< The call sends `RecvBuf`, and then receives into it.
  // Collectives that only move data
  Bcast,
  Gather,
  Scatter,
  Allgather,
  Alltoall,
  NeighborAllgather,
  NeighborAlltoall,
  // Reductions
  Reduce,
  Allreduce,  ///< `MPI_Scan` uses its buffers in the same way.
  Exscan,
  ReduceScatter,
  ReduceLocal,
  // Packing and files
  Pack,
  Unpack,
  FileIo,     ///< The call writes `SendBuf` to a file, or reads `RecvBuf` from one.
  FileBegin,  ///< The call begins a split collective.
  FileEnd,
  // Calls whose buffers cannot be staged
  OneSided,
  Partitioned,
  Attach,  ///< MPI keeps the buffer, as a window or for buffered sends.
  // Calls with no buffer
  Start,
  Complete,  ///< The call waits for requests, or tests them.
  Free,
  Synchronize,  ///< The call can tell the program that a message has arrived.
  Init,
  QueryCuda,
  QueryGpu,
  Abort
};

/// Says what a parameter means.
enum class Parameter : std::uint8_t {
  // The call reads `SendBuf`. A `v` form has counts and displacements, and a `w` form has types too.
  SendBuf,
  SendCount,
  SendType,
  SendCounts,
  SendDispls,
  SendTypes,
  // The call writes `RecvBuf`. A reduction's count and type serve both of its buffers.
  RecvBuf,
  RecvCount,
  RecvType,
  RecvCounts,
  RecvDispls,
  RecvTypes,
  // The packed side of `MPI_Pack` and `MPI_Unpack`.
  PackedBuf,
  PackedSize,
  Position,
  DataRep,
  CompareBuf,
  WindowBytes,
  Dest,
  Source,
  Root,
  Op,
  Comm,
  Message,
  File,
  Win,
  // A call that takes one request has no `RequestCount`.
  Request,
  RequestByValue,
  RequestCount,
  Flag,
  Index,
  OutCount,
  Indices,
  Status,
  GpuKind,
  // twinmem only passes these on.
  Other1,
  Other2,
  Other3,
  Other4
};

/// Describes an MPI function, as one row of the table of calls does.
class FunctionInfo {
 public:
  consteval FunctionInfo(std::string_view name, Operation operation,
                         std::initializer_list<Parameter> parameters)
      : name_(name),
        operation_(operation),
        has_large_counts_(name.ends_with("_c")),
        is_persistent_(name.ends_with("_init") || name.ends_with("_init_c")) {
    positions_.fill(absent);
    std::uint8_t position = 0;
    for (const Parameter parameter : parameters)
      positions_.at(static_cast<std::size_t>(parameter)) = position++;
  }

  /// Returns a string literal, such as "MPI_Isend".
  std::string_view name() const { return name_; }
  Operation operation() const { return operation_; }
  /// Returns true if the counts are of `MPI_Count`, and the displacements of `MPI_Aint`.
  bool has_large_counts() const { return has_large_counts_; }
  bool is_persistent() const { return is_persistent_; }
  bool is_collective() const {
    return operation_ >= Operation::Bcast && operation_ <= Operation::ReduceScatter;
  }
  bool is_reduction() const {
    return operation_ >= Operation::Reduce && operation_ <= Operation::ReduceLocal;
  }
  bool can_be_staged() const { return operation_ < Operation::OneSided; }

  bool has(Parameter parameter) const { return position_of(parameter) != absent; }
  std::size_t position_of(Parameter parameter) const {
    return positions_[static_cast<std::size_t>(parameter)];
  }

 private:
  static constexpr std::uint8_t absent = 0xFF;

  std::string_view name_;
  Operation operation_;
  bool has_large_counts_;
  bool is_persistent_;
  std::array<std::uint8_t, static_cast<std::size_t>(Parameter::Other4) + 1> positions_ = {};
};

/// Makes a call through `original`, with its device buffers staged, and returns MPI's result. twinmem_mpi
/// exports this function under the name `handler_name`.
using CallHandler = int(const FunctionInfo& call, MpiFunction original, Words& words);
inline constexpr const char* handler_name = "twinmem_handle_mpi_call";

}  // namespace twinmem::interpose
