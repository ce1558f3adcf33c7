// This file runs the library's last steps when the program calls `MPI_Finalize`.
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <mutex>

#include "comm/calls.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {
namespace {

constinit std::array<std::atomic<void (*)() noexcept>, 6> finalize_steps = {};

void run_once(std::atomic<void (*)() noexcept>& step) noexcept {
  if (auto* const work = step.exchange(nullptr)) work();
}

int run_finalize_steps(MPI_Comm /*comm*/, int /*key*/, void* /*value*/, void* /*state*/) {
  for (auto& step : finalize_steps) run_once(step);
  return MPI_SUCCESS;
}

/// Ends the bound exchanges, and then calls the next library's function of that name.
int finalize_through(const char* name, int (*otherwise)()) {
  if (mpi_running()) run_once(finalize_steps.at(static_cast<std::size_t>(FinalizeStep::EndBoundExchanges)));
  auto* const next = reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, name));
  return (next != nullptr ? next : otherwise)();
}

}  // namespace

void at_mpi_finalize(FinalizeStep step, void (*work)() noexcept) {
  finalize_steps.at(static_cast<std::size_t>(step)) = work;
  static std::once_flag once;
  std::call_once(once, [] {
    stay_loaded(&finalize_steps);
    // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
    int key = MPI_KEYVAL_INVALID;
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, run_finalize_steps, &key, nullptr),
          "MPI_Comm_create_keyval");
    check(MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr), "MPI_Comm_set_attr");
    MPI_Comm_free_keyval(&key);
  });
}

}  // namespace twinmem::mpi::detail

// Every other thread must be out of MPI when MPI_Finalize begins: MPICH turns its locks off before it deletes
// any attribute. So these wrappers stop the progress thread first. They are weak, so that a program may have
// its own.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default"), gnu::weak]] int MPI_Finalize() {
  return twinmem::mpi::detail::finalize_through("MPI_Finalize", PMPI_Finalize);
}

#ifdef twinmem_mpi_EXPORTS  // in a static link, this name would keep MPI's own function out of the program
/// Fortran's bindings and profilers call this name.
extern "C" [[gnu::visibility("default"), gnu::weak]] int PMPI_Finalize() {
  return twinmem::mpi::detail::finalize_through("PMPI_Finalize", [] { return int{MPI_ERR_INTERN}; });
}
#endif
// NOLINTEND(readability-identifier-naming)
