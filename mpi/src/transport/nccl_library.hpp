// The few calls of NCCL that the transport makes. They are declared here and looked up at run time, so
// twinmem builds and runs where there is no NCCL.
#pragma once

#include <array>
#include <climits>
#include <cstddef>
#include <string_view>
#include <twinmem/stream.hpp>

struct ncclComm;  // NOLINT(readability-identifier-naming)

namespace twinmem::mpi::detail {

struct NcclLibrary {
  struct UniqueId {
    std::array<char, 128> bytes;
  };
  /// `ncclConfig_t` as version 2.14 has it. Later versions give their other fields the defaults.
  struct NonBlocking {
    std::size_t size = sizeof(NonBlocking);
    unsigned magic = 0xcafebeef;
    unsigned version = 21400;
    int blocking = 0;
    int padding = INT_MIN;  // NCCL_CONFIG_UNDEF_INT, since later versions have a field here
  };
  using Result = int;
  static constexpr Result success = 0;
  static constexpr Result in_progress = 7;
  static constexpr int type_of_bytes = 1;  // ncclUint8

  /// Throws `Error`, with the reason, if it cannot be loaded. It is never unloaded.
  static const NcclLibrary& load();
  /// Throws `Error` unless the call has succeeded.
  void require(Result result, std::string_view call) const;

  Result (*get_unique_id)(UniqueId*);
  Result (*init_rank)(ncclComm**, int ranks, UniqueId, int rank);
  Result (*init_rank_config)(ncclComm**, int ranks, UniqueId, int rank, NonBlocking*);  ///< null before 2.14
  Result (*destroy)(ncclComm*);
  Result (*abort)(ncclComm*);
  Result (*get_async_error)(ncclComm*, Result*);
  const char* (*error_string)(Result);
  Result (*group_start)();
  Result (*group_end)();
  Result (*send)(const void*, std::size_t count, int type, int rank, ncclComm*, CUstream_st*);
  Result (*receive)(void*, std::size_t count, int type, int rank, ncclComm*, CUstream_st*);
};

}  // namespace twinmem::mpi::detail
