#include "comm/gpu_support.hpp"

#include <dlfcn.h>
#include <mpi.h>

#include <array>
#include <cstdlib>
#include <string_view>

namespace twinmem::mpi::detail {

namespace {

/// The MPI that is loaded may not be the one that twinmem was built with.
template <class Function>
Function* extension(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

bool is_open_mpi_before_5() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text = {};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  constexpr std::string_view name = "Open MPI v";
  const std::string_view version = text.data();
  return version.starts_with(name) && std::strtol(&text[name.size()], nullptr, 10) < 5;
}

/// Reads one of MPI's settings through its tools interface. False if there is no such setting.
bool setting_is_on(const char* name) {
  // Open MPI 4 takes the level that the tools interface is given for its own.
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  if (MPI_T_init_thread(level, &level) != MPI_SUCCESS) return false;
  int index = 0;
  int count = 0;
  MPI_T_cvar_handle handle = MPI_T_CVAR_HANDLE_NULL;
  std::array<long long, 2> value = {};  // room for a flag of any width
  if (MPI_T_cvar_get_index(name, &index) == MPI_SUCCESS &&
      MPI_T_cvar_handle_alloc(index, nullptr, &handle, &count) == MPI_SUCCESS) {
    if (count == 1) MPI_T_cvar_read(handle, value.data());
    MPI_T_cvar_handle_free(&handle);
  }
  MPI_T_finalize();
  return value[0] != 0;
}

bool ask_mpi() {
  // MPICH and its kin have both queries, and before MPICH 4.0 the second one aborts.
  if (auto* const query = extension<int(int, int*)>("MPIX_GPU_query_support")) {
    constexpr int cuda = 0;  // MPIX_GPU_SUPPORT_CUDA
    int supported = 0;
    return query(cuda, &supported) == MPI_SUCCESS && supported != 0;
  }
  auto* const query = extension<int()>("MPIX_Query_cuda_support");
  if (query == nullptr || query() != 1) return false;
  // There the query tells only how it was built.
  return !is_open_mpi_before_5() || setting_is_on("opal_cuda_support");
}

}  // namespace

bool mpi_takes_cuda_memory() {
  static const bool answer = ask_mpi();
  return answer;
}

}  // namespace twinmem::mpi::detail
