// `MPI_Abort` runs no exit handlers, so these wrappers write the profile's page first. They are weak, so that
// a program may have its own.
#include <dlfcn.h>

#include "comm/calls.hpp"

namespace twinmem::mpi::detail {
namespace {

using Abort = int (*)(MPI_Comm, int);

int abort_through(const char* name, Abort otherwise, MPI_Comm comm, int code) {
  write_page(Ending::Aborted);
  const auto next = reinterpret_cast<Abort>(dlsym(RTLD_NEXT, name));
  return (next != nullptr ? next : otherwise)(comm, code);
}

}  // namespace
}  // namespace twinmem::mpi::detail

// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default"), gnu::weak]] int MPI_Abort(MPI_Comm comm, int errorcode) {
  return twinmem::mpi::detail::abort_through("MPI_Abort", PMPI_Abort, comm, errorcode);
}

#ifdef twinmem_mpi_EXPORTS  // in a static link, this name would keep MPI's own function out of the program
/// Fortran's bindings and profilers call this name.
extern "C" [[gnu::visibility("default"), gnu::weak]] int PMPI_Abort(MPI_Comm comm, int errorcode) {
  return twinmem::mpi::detail::abort_through(
      "PMPI_Abort", [](MPI_Comm, int) { return int{MPI_ERR_INTERN}; }, comm, errorcode);
}
#endif
// NOLINTEND(readability-identifier-naming)
