// Kokkos tells the labels of its Views only to its tools. If `TWINMEM_REPORT`, `TWINMEM_PROFILE` or
// `TWINMEM_TRACE` is set, this file therefore names the library of handlers as a tool.
#include <cstdlib>

#include "common/loading.hpp"

namespace twinmem::interpose::cuda {
namespace {

[[gnu::constructor]] void name_kokkos_tool() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  if ((is_set("TWINMEM_REPORT") || is_set("TWINMEM_PROFILE") || is_set("TWINMEM_TRACE")) &&
      !is_set("KOKKOS_PROFILE_LIBRARY")) {
    // The last argument keeps a tool that the user has named.
    setenv("KOKKOS_TOOLS_LIBS", PathInOwnFolder(TWINMEM_CUDA_HANDLERS_SONAME).c_str(), 0);
  }
}

}  // namespace
}  // namespace twinmem::interpose::cuda
