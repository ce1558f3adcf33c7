#include "base/process.hpp"

#include <dlfcn.h>

namespace twinmem::detail {

constinit std::atomic<bool> forked_in_unusable_state = false;

void stay_loaded(const void* code) noexcept {
  Dl_info object = {};
  if (dladdr(code, &object) == 0) return;
  // The call fails for the main program, which stays anyway. `dlerror` hides that failure from the program.
  if (dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) dlerror();
}

}  // namespace twinmem::detail
