// A sanitizer calls `dlsym` before it has started, to find the C library's functions. This file is therefore
// never instrumented, and until it has seen a name of the driver's it calls nothing but the loader. That also
// rules out `std::atomic`, whose inline functions may come from an instrumented file.
#include "common/dlsym.hpp"

#include <dlfcn.h>

#include "base/choose_and_jump.hpp"
#include "cuda/entries/entry_points.hpp"

#ifdef __x86_64__
#define OLDEST_GLIBC "GLIBC_2.2.5"
#else  // CMake builds this file only for x86-64 and AArch64.
#define OLDEST_GLIBC "GLIBC_2.17"
#endif

asm(TWINMEM_CHOOSE_AND_JUMP("dlsym", "twinmem_choose_dlsym"));  // NOLINT(portability-no-assembler)

namespace twinmem::interpose {
namespace {

constinit Dlsym* found_in_libc = nullptr;
constinit Dlsym* found_next = nullptr;

}  // namespace

Dlsym* libc_dlsym() noexcept {
  if (Dlsym* const known = __atomic_load_n(&found_in_libc, __ATOMIC_RELAXED)) return known;
  // Our own `dlsym` has no version, so a lookup of a version passes over it.
  auto* const found = reinterpret_cast<Dlsym*>(dlvsym(RTLD_DEFAULT, "dlsym", OLDEST_GLIBC));
  __atomic_store_n(&found_in_libc, found, __ATOMIC_RELAXED);
  return found;
}

Dlsym* next_dlsym() noexcept {
  if (Dlsym* const known = __atomic_load_n(&found_next, __ATOMIC_RELAXED)) return known;
  auto* found = reinterpret_cast<Dlsym*>(libc_dlsym()(RTLD_NEXT, "dlsym"));
  if (found == nullptr) found = libc_dlsym();  // A plug-in has loaded this library after the C library.
  __atomic_store_n(&found_next, found, __ATOMIC_RELAXED);
  return found;
}

extern "C" [[gnu::used]] Dlsym* twinmem_choose_dlsym(void* handle, const char* name) noexcept {
  const bool may_be_the_drivers = name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
  return may_be_the_drivers && cuda::needs_own_lookup(handle, name) ? cuda::look_up_driver_symbol
                                                                    : next_dlsym();
}

}  // namespace twinmem::interpose
