/* A tool that wraps `dlsym` and one function of the driver, as tracers and GPU quotas do. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#ifdef __x86_64__
#define OLDEST_GLIBC "GLIBC_2.2.5"
#else
#define OLDEST_GLIBC "GLIBC_2.17"
#endif

static int allocations = 0;

/* The variable prevents a tail call, so RTLD_NEXT is relative to this tool for every caller. */
void* dlsym(void* handle, const char* name) {  // NOLINT(readability-inconsistent-declaration-parameter-name)
  void* (*next)(void*, const char*) = NULL;
  *(void**)&next = dlvsym(RTLD_NEXT, "dlsym", OLDEST_GLIBC);
  void* volatile found = next(handle, name);
  return found;
}

int cuMemAlloc_v2(unsigned long long* memory, size_t bytes) {  // NOLINT(readability-identifier-naming)
  int (*original)(unsigned long long*, size_t) = NULL;
  *(void**)&original = dlsym(RTLD_NEXT, "cuMemAlloc_v2");
  ++allocations;
  return original(memory, bytes);
}

__attribute__((destructor)) static void print_count(void) {
  if (allocations != 0) printf("the tool saw %d allocations\n", allocations);
}
