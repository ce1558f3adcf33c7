// This file stays on C++17, and uses the C headers.
#include <twinmem/twinmem.h>
#ifdef WITH_MPI
#include <twinmem/twinmem_mpi.h>
#endif

#ifdef PROJECT_STANDARD
static_assert(__cplusplus == PROJECT_STANDARD);
#endif

bool is_in_registry(const double* ptr);

int main() {
#ifdef WITH_MPI
  const twinmem_domain line = {1, {8}, {}, {}, 0};
  int ranks[3] = {};
  if (twinmem_arrange_ranks(2, &line, nullptr, ranks) != TWINMEM_SUCCESS || ranks[0] != 2) return 1;
#endif
  void* block = nullptr;
  if (twinmem_allocate(8, 8, nullptr, &block) != TWINMEM_SUCCESS ||
      !is_in_registry(static_cast<double*>(block)))
    return 1;
  return twinmem_release(block, nullptr) == TWINMEM_SUCCESS ? 0 : 1;
}
