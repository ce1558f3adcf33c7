/* A tool that wraps `getpid`, and that is loaded after twinmem. If RTLD_NEXT were relative to twinmem's
   dlsym, the tool would find itself. It also looks for a CUDA driver, which this process does not have. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int is_own(const void* function) {
  Dl_info library;
  return dladdr(function, &library) != 0 && strstr(library.dli_fname, "lookups_of_a_tool") != NULL;
}

pid_t getpid(void) { return 1; }

__attribute__((constructor)) static void look_up(void) {
  const void* const next = dlsym(RTLD_NEXT, "getpid");
  const int has_driver = dlsym(RTLD_DEFAULT, "cuMemAlloc_v2") != NULL || dlerror() == NULL ||
                         dlsym(dlopen(NULL, RTLD_LAZY), "cuGetProcAddress_v2") != NULL;
  printf("next is %s, and there is %s driver\n", next == NULL || is_own(next) ? "wrong" : "right",
         has_driver ? "a" : "no");
}
