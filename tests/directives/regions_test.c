/* Real regions on present blocks. It is built for OpenACC and for OpenMP. */
#include "c/checks.h"

#ifdef _OPENACC
#include <openacc.h>
#define DIRECTIVES TWINMEM_OPENACC
#define IS_PRESENT(u) acc_is_present(u, 1)
#else
#include <omp.h>
#define DIRECTIVES TWINMEM_OPENMP
#define IS_PRESENT(u) omp_target_is_present(u, omp_get_default_device())
#endif

enum { Count = 1000 };

/* An argument keeps the program from reading the host side before its download. */
static int reads_stale;

static void triple(double* u) {
#ifdef _OPENACC
#pragma acc parallel loop present(u[0 : Count])
#else
#pragma omp target map(tofrom : u[0 : Count])
#endif
  for (int i = 0; i < Count; ++i) u[i] *= 3;
}

static void regions_use_the_mirror(double* u) {
  const int has_two_sides = twinmem_device_ptr(u) != u;
  for (int i = 0; i < Count; ++i) u[i] = i;
  OK(twinmem_to_device(u, Count * sizeof *u, NULL));
  triple(u);
  if (reads_stale) EXPECT(u[5] == (has_two_sides ? 5 : 15));
  OK(twinmem_to_host(u, Count * sizeof *u, NULL));
  for (int i = 0; i < Count; ++i) EXPECT(u[i] == 3 * i);
}

static void* left_for_exit;

/* By now the runtime may have ended. */
__attribute__((destructor)) static void release_late(void) { OK(twinmem_release(left_for_exit, NULL)); }

int main(int argc, char** argv) {
  (void)argv;
  reads_stale = argc == 1;
  const twinmem_alloc_options options = {.present = DIRECTIVES};
  static double own[Count];
  double* u = NULL;
  OK(twinmem_allocate(Count, sizeof *u, &options, (void**)&u));
  regions_use_the_mirror(u);

  const int has_two_sides = twinmem_device_ptr(u) != u;
  double* const old = u;
  OK(twinmem_resize((void**)&u, (size_t)2 * Count, sizeof *u));
  EXPECT(!has_two_sides || (!IS_PRESENT(old) && !IS_PRESENT(u)));
  OK(twinmem_make_present(u + 7, DIRECTIVES));
  OK(twinmem_make_present(u, DIRECTIVES));
  regions_use_the_mirror(u);
  OK(twinmem_release(u, NULL));
  EXPECT(!has_two_sides || !IS_PRESENT(u));

  OK(twinmem_adopt(own, sizeof own, &options));
  regions_use_the_mirror(own);
  OK(twinmem_release(own, NULL));
  EXPECT(!has_two_sides || !IS_PRESENT(own));
  REFUSED(twinmem_make_present(own, DIRECTIVES), "no live block");
  REFUSED(twinmem_make_present(own, TWINMEM_NO_DIRECTIVES), "OpenACC or OpenMP");
  OK(twinmem_allocate(Count, 1, &options, &left_for_exit));
  return 0;
}
