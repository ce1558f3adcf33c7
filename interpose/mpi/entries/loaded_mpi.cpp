#include "mpi/entries/loaded_mpi.hpp"

#include <dlfcn.h>
#include <link.h>
#include <mpi.h>

#include <atomic>
#include <filesystem>
#include <string>
#include <vector>

#include "base/warnings.hpp"
#include "run/launcher.hpp"

namespace twinmem::interpose {
namespace {

using detail::or_warn;
using detail::warn;

#ifdef OPEN_MPI
constexpr bool built_with_open_mpi = true;
#else
constexpr bool built_with_open_mpi = false;
#endif

constinit std::atomic<bool> is_other_mpi = false;

Dl_info library_of(const void* address) {
  Dl_info library = {};
  dladdr(address, &library);
  return library;
}

bool is_ours(const void* address) {
  return library_of(address).dli_fbase == library_of(&is_other_mpi).dli_fbase;
}

/// Returns a handle of the first loaded library that depends on MPI, or null. `RTLD_NEXT` cannot find an MPI
/// that a plug-in has loaded, as Python modules do, because that MPI is not in the global scope.
void* find_plug_in_with_mpi() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* object, std::size_t /*size*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(object->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  for (const std::string& path : paths) {
    void* const library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    if (const void* const init = dlsym(library, "PMPI_Init"); init != nullptr && !is_ours(init))
      return library;
    dlclose(library);
  }
  return nullptr;
}

/// Loads twinmem_mpi from this library's folder, unless the program has loaded it already.
void* load_twinmem_mpi() {
  if (void* const loaded = dlopen(TWINMEM_MPI_SONAME, RTLD_LAZY | RTLD_NOLOAD)) return loaded;
  const std::filesystem::path own = library_of(&is_other_mpi).dli_fname;
  return dlopen((own.parent_path() / TWINMEM_MPI_SONAME).c_str(), RTLD_LAZY);
}

void say_other_mpi(const void* programs_mpi, const std::string& reason) {
  if (is_other_mpi.exchange(true)) return;
  warn("MPI calls cannot take device memory", "the program's MPI is " +
                                                  std::string(library_of(programs_mpi).dli_fname) + ", and " +
                                                  reason + ". Build twinmem with the program's MPI");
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
  void* const library = load_twinmem_mpi();
  if (library == nullptr)
    return say_other_mpi(programs_mpi, std::string("twinmem's cannot be loaded: ") + dlerror());
  // A lookup through a handle searches only that library and those that it depends on.
  const void* const own_mpi = dlsym(library, never_wrapped);
  auto* const handler = reinterpret_cast<CallHandler*>(dlsym(library, handler_name));
  if (own_mpi != programs_mpi || handler == nullptr)
    return say_other_mpi(programs_mpi, std::string("twinmem's is ") + library_of(own_mpi).dli_fname);
  if (loaded_handler.exchange(handler) != nullptr) return;
  note_that_launcher_is_of_use();
  // Open MPI 4 and 5 have one SONAME, so a twinmem that was built with either serves both.
  if (const void* const newer = dlsym(RTLD_DEFAULT, "PMPI_Isendrecv"); newer != nullptr && !is_ours(newer)) {
    warn("MPI_Isendrecv and persistent collectives cannot take device memory",
         "twinmem was built with an older release of the program's MPI");
  }
}

}  // namespace

void* find_original(const char* symbol) noexcept {
  if (void* const next = dlsym(RTLD_NEXT, symbol)) return next;
  static constinit std::atomic<void*> plug_in = nullptr;
  if (plug_in == nullptr && dlsym(RTLD_NEXT, "PMPI_Init") == nullptr)
    or_warn("looking for MPI", [] { plug_in = find_plug_in_with_mpi(); });
  return plug_in == nullptr ? nullptr : dlsym(plug_in, symbol);
}

CallHandler* load_handler() noexcept {
  if (CallHandler* const handler = loaded_handler.load(std::memory_order_acquire)) return handler;
  if (!is_other_mpi) or_warn("loading twinmem_mpi", connect);
  return loaded_handler;
}

void report_missing_function(const char* symbol) noexcept {
  warn(symbol, "no shared MPI library in this process has that function");
}

}  // namespace twinmem::interpose

/// twinmem_mpi asks the MPI itself about GPU support through this function.
extern "C" TWINMEM_EXPORT void* twinmem_original_mpi_function(const char* symbol) {
  return twinmem::interpose::find_original(symbol);
}
