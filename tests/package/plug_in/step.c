/* In check mode on sim, the fill faults on purpose, so it needs a signal handler that is still loaded. */
#include <twinmem/twinmem.h>

int step(void) {
  const size_t count = 4096;
  const int seven = 7;
  int* values = NULL;
  if (twinmem_allocate(count, sizeof seven, NULL, (void**)&values) ||
      twinmem_fill(twinmem_device_ptr(values), count, sizeof seven, &seven, NULL) ||
      twinmem_to_host(values, count * sizeof seven, NULL)) {
    return 1;
  }
  const int wrong = values[count - 1] != seven;
  return twinmem_release(values, NULL) || wrong;
}
