#include "transport/nccl_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <string>
#include <twinmem/error.hpp>

#include "comm/calls.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {
namespace {

void* open_nccl() {
  const std::string& named = runtime().config.nccl_library;
  if (named.empty() && runtime().backend->traits().platform != Platform::Cuda)
    throw Error("NCCL needs the cuda backend");
  void* const library = dlopen(named.empty() ? "libnccl.so.2" : named.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr) return library;
  const char* const reason = dlerror();  // NOLINT(concurrency-mt-unsafe): each thread has its own text
  throw Error(fmt::format("NCCL cannot be loaded ({}); set TWINMEM_NCCL_LIBRARY to its file", reason));
}

NcclLibrary look_up_nccl() {
  void* const library = open_nccl();
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    if (function == nullptr)
      throw Error(fmt::format("this NCCL has no {}; twinmem needs version 2.7 or later", name));
  };
  NcclLibrary nccl = {};
  find(nccl.get_unique_id, "ncclGetUniqueId");
  find(nccl.init_rank, "ncclCommInitRank");
  find(nccl.destroy, "ncclCommDestroy");
  find(nccl.abort, "ncclCommAbort");
  find(nccl.get_async_error, "ncclCommGetAsyncError");
  find(nccl.error_string, "ncclGetErrorString");
  find(nccl.group_start, "ncclGroupStart");
  find(nccl.group_end, "ncclGroupEnd");
  find(nccl.send, "ncclSend");
  find(nccl.receive, "ncclRecv");
  nccl.init_rank_config =
      reinterpret_cast<decltype(nccl.init_rank_config)>(dlsym(library, "ncclCommInitRankConfig"));
  return nccl;
}

}  // namespace

const NcclLibrary& NcclLibrary::load() {
  static const NcclLibrary nccl = look_up_nccl();
  return nccl;
}

void NcclLibrary::require(ncclResult_t result, std::string_view call) const {
  if (result != ncclSuccess)
    throw Error(
        fmt::format("twinmem: {} failed: {}; NCCL_DEBUG=WARN shows more", call, error_string(result)));
}

}  // namespace twinmem::mpi::detail
