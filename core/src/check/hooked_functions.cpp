#include "check/hooked_functions.hpp"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <string>

namespace twinmem::detail {
namespace {

using Table = std::map<std::string, HookedFunction, std::less<>>;
using Names = std::initializer_list<std::string_view>;
using Buffers = std::array<BufferArguments, 2>;

constexpr auto driver_functions = std::to_array<const char*>({"cuCtxSynchronize",
                                                              "cuCtxSynchronize_v2",
                                                              "cuStreamSynchronize",
                                                              "cuStreamSynchronize_ptsz",
                                                              "cuEventSynchronize",
                                                              "cuEventQuery",
                                                              "cuStreamQuery",
                                                              "cuStreamQuery_ptsz",
                                                              "cuMemcpy",
                                                              "cuMemcpy_ptds",
                                                              "cuMemcpyAsync",
                                                              "cuMemcpyAsync_ptsz",
                                                              "cuMemcpyDtoH_v2",
                                                              "cuMemcpyDtoH_v2_ptds",
                                                              "cuMemcpyDtoHAsync_v2",
                                                              "cuMemcpyDtoHAsync_v2_ptsz",
                                                              "cuMemcpyHtoD_v2",
                                                              "cuMemcpyHtoD_v2_ptds",
                                                              "cuMemcpyHtoDAsync_v2",
                                                              "cuMemcpyHtoDAsync_v2_ptsz",
                                                              "cuMemcpy2DUnaligned_v2",
                                                              "cuMemcpy3D_v2",
                                                              "cuLaunchKernel",
                                                              "cuLaunchKernel_ptsz",
                                                              "cuLaunchKernelEx",
                                                              "cuLaunchKernelEx_ptsz",
                                                              "cuGraphLaunch",
                                                              "cuGraphLaunch_ptsz",
                                                              "cuMemHostRegister_v2"});

void add(Table& table, Names names, HookKind kind, const Buffers& buffers = {}) {
  for (const std::string_view name : names)
    table.insert_or_assign(std::string(name), HookedFunction{kind, buffers});
}

void add_driver(Table& table) {
  for (const std::string_view name : driver_functions) {
    const BufferArguments pinned = {BufferArguments::Use::MayRead, BufferArguments::Shape::Bytes, 0, 1};
    add(table, {name}, HookKind::UsesGpu,
        {name.starts_with("cuMemHostRegister") ? pinned : BufferArguments()});
  }
}

void add_c_library(Table& table) {
  using enum BufferArguments::Use;
  using enum BufferArguments::Shape;
  const auto uses = [&](Names names, const BufferArguments& buffer) {
    add(table, names, buffer.use == Write ? HookKind::ReturnsCount : HookKind::UsesBuffers, {buffer});
  };
  uses({"read", "pread", "pread64", "recv", "recvfrom", "__read_chk", "__pread_chk", "__pread64_chk",
        "__recv_chk", "__recvfrom_chk"},
       {Write, Bytes, 1, 2});
  uses({"write", "pwrite", "pwrite64", "send", "sendto"}, {Read, Bytes, 1, 2});
  uses({"readv", "preadv", "preadv64", "preadv2", "preadv64v2", "process_vm_readv"}, {Write, Vectors, 1, 2});
  uses({"writev", "pwritev", "pwritev64", "pwritev2", "pwritev64v2", "process_vm_writev"},
       {Read, Vectors, 1, 2});
  uses({"fread", "fread_unlocked"}, {Write, Elements, 0, 2, 1});
  uses({"__fread_chk", "__fread_unlocked_chk"}, {Write, Elements, 0, 3, 2});
  uses({"fwrite", "fwrite_unlocked"}, {Read, Elements, 0, 2, 1});
  uses({"recvmsg"}, {Write, Message, 1});
  uses({"sendmsg"}, {Read, Message, 1});
  uses({"getrandom"}, {Write, Bytes, 0, 1});
  uses({"mlock"}, {MayRead, Bytes, 0, 1});
  add(table, {"aio_read", "aio_read64"}, HookKind::KeepsBuffers, {{{Write, Request, 0}}});
  add(table, {"aio_write", "aio_write64"}, HookKind::KeepsBuffers, {{{Read, Request, 0}}});
  add(table, {"lio_listio", "lio_listio64"}, HookKind::KeepsBuffers, {{{Write, Requests, 1, 2}}});
  add(table, {"ibv_reg_mr", "ibv_reg_mr_iova2"}, HookKind::KeepsBuffers, {{{MayRead, Bytes, 1, 2}}});
  add(table, {"sigaction", "signal", "__sysv_signal"}, HookKind::SetsHandler);
  add(table, {"sigprocmask", "pthread_sigmask"}, HookKind::SetsMask);
  add(table, {"calloc"}, HookKind::ReturnsZeros, {{{None, Elements, 0, 0, 1}}});
  add(table, {"mmap", "mmap64"}, HookKind::ReturnsZeros, {{{None, Bytes, 0, 1}}});
  add(table, {"syscall"}, HookKind::SystemCall);
}

/// Adds functions of MPI, together with their non-blocking and persistent forms.
void add_mpi(Table& table, Names names, const Buffers& buffers) {
  for (const std::string_view name : names) {
    const std::size_t verb = name.starts_with("File_") ? 5 : 0;
    const auto initial = static_cast<char>(std::tolower(static_cast<unsigned char>(name[verb])));
    const std::string started = fmt::format("MPI_{}{}{}{}", name.substr(0, verb), verb == 0 ? 'I' : 'i',
                                            initial, name.substr(verb + 1));
    const std::string plain = fmt::format("MPI_{}", name);
    add(table, {plain}, HookKind::UsesBuffers, buffers);
    add(table, {started, plain + "_begin"}, HookKind::KeepsBuffers, buffers);
    add(table, {plain + "_init"}, HookKind::PreparesBuffers, buffers);
  }
}

void add_mpi(Table& table) {
  using enum BufferArguments::Use;
  using enum BufferArguments::Shape;
  constexpr BufferArguments sent = {Read, Typed, 0, 1, 2};
  constexpr BufferArguments sent_to_peer = {Read, Typed, 0, 1, 2, 3};
  constexpr BufferArguments sent_in_parts = {MayRead, ToBlockEnd, 0};
  add_mpi(table, {"Send", "Ssend", "Rsend"}, {sent_to_peer});
  add_mpi(table, {"Recv"}, {{{Write, Typed, 0, 1, 2, 3}}});
  add_mpi(table, {"Mrecv"}, {{{Write, Typed, 0, 1, 2}}});
  add_mpi(table, {"Sendrecv"}, {sent_to_peer, {Write, Typed, 5, 6, 7, 8}});
  add_mpi(table, {"Sendrecv_replace"}, {sent_to_peer, {Write, Typed, 0, 1, 2, 5}});
  add_mpi(table, {"Bcast"}, {{{Broadcast, Typed, 0, 1, 2}}});
  add_mpi(table, {"Reduce", "Allreduce", "Scan", "Exscan"},
          {{{Read, Typed, 0, 2, 3}, {Result, Typed, 1, 2, 3}}});
  add_mpi(table, {"Reduce_scatter", "Reduce_scatter_block"}, {sent_in_parts, {Write, ToBlockEnd, 1}});
  add_mpi(table, {"Gather"}, {sent, {Write, TypedForEachRank, 3, 4, 5, BufferArguments::none, 6}});
  add_mpi(table, {"Allgather"}, {sent, {Write, TypedForEachRank, 3, 4, 5}});
  add_mpi(table, {"Gatherv", "Allgatherv", "Neighbor_allgather", "Neighbor_allgatherv"},
          {sent, {Write, ToBlockEnd, 3}});
  add_mpi(
      table, {"Scatter"},
      {BufferArguments{Read, TypedForEachRank, 0, 1, 2, BufferArguments::none, 6}, {Write, Typed, 3, 4, 5}});
  add_mpi(table, {"Scatterv"}, {sent_in_parts, {Write, Typed, 4, 5, 6}});
  add_mpi(table, {"Alltoall"}, {{{Read, TypedForEachRank, 0, 1, 2}, {Write, TypedForEachRank, 3, 4, 5}}});
  add_mpi(table, {"Neighbor_alltoall"}, {sent_in_parts, {Write, ToBlockEnd, 3}});
  add_mpi(table, {"Alltoallv", "Alltoallw", "Neighbor_alltoallv", "Neighbor_alltoallw"},
          {sent_in_parts, {Write, ToBlockEnd, 4}});
  add_mpi(table, {"File_read", "File_read_all", "File_read_shared", "File_read_ordered"},
          {{{Write, Typed, 1, 2, 3}}});
  add_mpi(table, {"File_write", "File_write_all", "File_write_shared", "File_write_ordered"},
          {{{Read, Typed, 1, 2, 3}}});
  add_mpi(table, {"File_read_at", "File_read_at_all"}, {{{Write, Typed, 2, 3, 4}}});
  add_mpi(table, {"File_write_at", "File_write_at_all"}, {{{Read, Typed, 2, 3, 4}}});
  add(table, {"MPI_Put", "MPI_Rput", "MPI_Accumulate", "MPI_Raccumulate"}, HookKind::KeepsBuffers,
      {sent_to_peer});
  add(table, {"MPI_Get", "MPI_Rget"}, HookKind::KeepsBuffers, {{{Write, Typed, 0, 1, 2}}});
  add(table, {"MPI_Get_accumulate", "MPI_Rget_accumulate"}, HookKind::KeepsBuffers,
      {{{MayRead, ToBlockEnd, 0}, {Write, Typed, 3, 4, 5}}});
  add(table, {"MPI_Win_create"}, HookKind::KeepsBuffers, {{{MayRead, Bytes, 0, 1}}});
  add(table, {"MPI_Win_attach"}, HookKind::KeepsBuffers, {{{MayRead, Bytes, 1, 2}}});
}

const Table& all_functions() {
  // It is never destroyed, since static destructors write files.
  static const Table* const table = [] {
    auto* const made = new Table;
    add_driver(*made);
    add(*made, {"__tgt_target_kernel", "__tgt_target_mapper", "__tgt_target_teams_mapper"},
        HookKind::RunsKernels);
    add_c_library(*made);
    add_mpi(*made);
    return made;
  }();
  return *table;
}

}  // namespace

std::optional<HookedFunction> hooked_function(std::string_view name) {
  if (name.starts_with("PMPI_")) name.remove_prefix(1);
  const bool large_counts = name.starts_with("MPI_") && name.ends_with("_c");
  if (large_counts) name.remove_suffix(2);
  const auto found = all_functions().find(name);
  if (found == all_functions().end()) return std::nullopt;
  HookedFunction function = found->second;
  for (BufferArguments& buffer : function.buffers) {
    if (large_counts) buffer.shape = BufferArguments::Shape::ToBlockEnd;
  }
  return function;
}

std::optional<HookedFunction> hooked_system_call(long number) {
  if (number == SYS_read || number == SYS_pread64) return hooked_function("read");
  if (number == SYS_write || number == SYS_pwrite64) return hooked_function("write");
  if (number == SYS_readv || number == SYS_process_vm_readv) return hooked_function("readv");
  if (number == SYS_writev || number == SYS_process_vm_writev) return hooked_function("writev");
  return std::nullopt;
}

std::span<const char* const> hooked_driver_functions() { return driver_functions; }

}  // namespace twinmem::detail
