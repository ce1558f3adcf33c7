#include <stdio.h>
#include <stdlib.h>

#include <twinmem/twinmem.h>

static void check(twinmem_status status) {
  if (status == TWINMEM_SUCCESS) return;
  puts(twinmem_error_message());
  exit(1);
}

int main(void) {
  const twinmem_alloc_options options = {.label = "u"};
  const double two = 2;
  double* u = NULL;
  check(twinmem_allocate(1000, sizeof *u, &options, (void**)&u));
  for (int i = 0; i < 1000; ++i) u[i] = 1;
  check(twinmem_to_device(u, 1000 * sizeof *u, NULL));
  check(twinmem_fill(twinmem_device_ptr(u + 500), 500, sizeof two, &two, NULL)); /* or your own kernel */
  check(twinmem_to_host(u, 1000 * sizeof *u, NULL));
  printf("u[0] = %g, u[999] = %g\n", u[0], u[999]);
  const int right = u[0] == 1 && u[999] == 2;
  check(twinmem_release(u, NULL));
  return right ? 0 : 1;
}
