/* Loads and closes a plug-in that links twinmem, again and again. This program itself does not link it. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  for (int round = 0; argc == 2 && round < 20; ++round) {
    int (*step)(void) = NULL;
    void* const plug_in = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (plug_in != NULL) *(void**)&step = dlsym(plug_in, "step");
    if (step == NULL || step() != 0) {
      (void)fprintf(stderr, "round %d failed\n", round);
      return 1;
    }
    dlclose(plug_in);
  }
  return argc != 2;
}
