#include "base/process.hpp"

#include <dlfcn.h>

namespace twinmem::detail {

constinit std::atomic<bool> state_lost_in_fork = false;

void stay_loaded(const void* code) noexcept {
  Dl_info object = {};
  if (dladdr(code, &object) == 0) return;
  // It fails for the main program, which stays anyway; that failure is not for the program to find.
  if (dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) dlerror();
}

}  // namespace twinmem::detail
