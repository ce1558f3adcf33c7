// Fails unless MPI_Finalize goes through twinmem's wrapper, under the name that C calls and the one that
// Fortran calls.
#include <dlfcn.h>
#include <mpi.h>

#include <cstring>
#include <initializer_list>

int main() {
  MPI_Init(nullptr, nullptr);
  MPI_Finalize();
  for (const char* const name : {"MPI_Finalize", "PMPI_Finalize"}) {
    Dl_info found = {};
    if (dladdr(dlsym(RTLD_DEFAULT, name), &found) == 0 ||
        std::strstr(found.dli_fname, "twinmem_mpi") == nullptr)
      return 1;
  }
}
