// NCCL's functions are looked up at run time, so that twinmem runs where NCCL is not installed.
#pragma once

#include <nccl.h>

#include <string_view>

namespace twinmem::mpi::detail {

struct NcclLibrary {
  /// Loads NCCL the first time, and never unloads it. Throws `Error`, with the reason, if it cannot be
  /// loaded.
  static const NcclLibrary& load();
  /// Throws `Error` unless `result`, which that call has returned, is a success.
  void require(ncclResult_t result, std::string_view call) const;

  decltype(&ncclGetUniqueId) get_unique_id;
  decltype(&ncclCommInitRank) init_rank;
  decltype(&ncclCommInitRankConfig) init_rank_config;  ///< is null before NCCL 2.14
  decltype(&ncclCommDestroy) destroy;
  decltype(&ncclCommAbort) abort;
  decltype(&ncclCommGetAsyncError) get_async_error;
  decltype(&ncclGetErrorString) error_string;
  decltype(&ncclGroupStart) group_start;
  decltype(&ncclGroupEnd) group_end;
  decltype(&ncclSend) send;
  decltype(&ncclRecv) receive;
};

}  // namespace twinmem::mpi::detail
