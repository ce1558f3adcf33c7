#include "mpi/entries/loaded_mpi.hpp"

#include <dlfcn.h>
#include <link.h>
#include <mpi.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdio>

#include <twinmem/export.hpp>

#include "common/dlsym.hpp"
#include "common/loading.hpp"

namespace twinmem::interpose {
namespace {

#ifdef OPEN_MPI
constexpr bool built_with_open_mpi = true;
#else
constexpr bool built_with_open_mpi = false;
#endif

constinit std::atomic<bool> is_other_mpi = false;

struct NthLibrary {
  int remaining;
  std::array<char, PATH_MAX> path = {};
};

/// Returns a handle of the first loaded library that depends on MPI, or null. `RTLD_NEXT` cannot find an MPI
/// that a plug-in has loaded, as Python modules do, because that MPI is not in the global scope.
void* find_plug_in_with_mpi() {
  // The callback only copies a path, since it must not call `dlopen`.
  const auto copy_path = [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
    auto& wanted = *static_cast<NthLibrary*>(data);
    if (wanted.remaining-- != 0) return 0;
    static_cast<void>(std::snprintf(wanted.path.data(), wanted.path.size(), "%s", object->dlpi_name));
    return 1;
  };
  for (int index = 0;; ++index) {
    NthLibrary nth = {index};
    if (dl_iterate_phdr(copy_path, &nth) == 0) return nullptr;
    void* const library = dlopen(nth.path.data(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    if (const void* const init = libc_dlsym()(library, "PMPI_Init");
        init != nullptr && !is_in_own_library(init))
      return library;
    dlclose(library);
  }
}

void say_other_mpi(const void* programs_mpi, const char* reason, const char* detail = "") {
  if (is_other_mpi.exchange(true)) return;
  print_warning(
      "MPI calls cannot take device memory: the program's MPI is %s, and %s%s. Build twinmem with the "
      "program's MPI",
      library_of(programs_mpi), reason, detail);
}

[[gnu::noinline]] void connect() {
  // No tool wraps this function, so its address identifies an MPI library.
  constexpr const char* never_wrapped = "PMPI_Get_version";
  const void* const programs_mpi = find_original(never_wrapped);
  if (programs_mpi == nullptr) return;
  // This test comes first, because loading a second MPI runs the start-up code of its network libraries.
  if ((find_original("ompi_mpi_comm_world") != nullptr) != built_with_open_mpi)
    return say_other_mpi(programs_mpi, built_with_open_mpi ? "twinmem was built with Open MPI"
                                                           : "twinmem was not built with Open MPI");
  void* const library = load_twinmem_library(TWINMEM_MPI_SONAME, RTLD_LAZY);
  if (library == nullptr) return say_other_mpi(programs_mpi, "twinmem's cannot be loaded: ", dlerror());
  // A lookup through a handle searches only that library and those that it depends on.
  const void* const own_mpi = libc_dlsym()(library, never_wrapped);
  auto* const handler = reinterpret_cast<CallHandler*>(libc_dlsym()(library, handler_name));
  if (own_mpi != programs_mpi || handler == nullptr)
    return say_other_mpi(programs_mpi, "twinmem's is ", library_of(own_mpi));
  if (loaded_handler.exchange(handler) != nullptr) return;
  // Open MPI 4 and 5 have one SONAME, so a twinmem that was built with either serves both.
  if (const void* const newer = libc_dlsym()(RTLD_DEFAULT, "PMPI_Isendrecv");
      newer != nullptr && !is_in_own_library(newer)) {
    print_warning(
        "MPI_Isendrecv and persistent collectives cannot take device memory: "
        "twinmem was built with an older release of the program's MPI");
  }
}

}  // namespace

void* find_original(const char* symbol) noexcept {
  if (void* const next = libc_dlsym()(RTLD_NEXT, symbol)) return next;
  static constinit std::atomic<void*> plug_in = nullptr;
  if (plug_in == nullptr && libc_dlsym()(RTLD_NEXT, "PMPI_Init") == nullptr)
    plug_in = find_plug_in_with_mpi();
  return plug_in == nullptr ? nullptr : libc_dlsym()(plug_in, symbol);
}

CallHandler* load_handler() noexcept {
  if (CallHandler* const handler = loaded_handler.load(std::memory_order_acquire)) return handler;
  if (!is_other_mpi) connect();
  return loaded_handler;
}

void report_missing_function(const char* symbol) noexcept {
  print_warning("%s: no shared MPI library in this process has that function", symbol);
}

}  // namespace twinmem::interpose

/// twinmem_mpi asks the MPI itself about GPU support through this function.
extern "C" TWINMEM_EXPORT void* twinmem_original_mpi_function(const char* symbol) {
  return twinmem::interpose::find_original(symbol);
}
