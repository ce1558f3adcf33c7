// A sanitizer calls `dlsym` before it has started, to find the C library's functions. This file is therefore
// never instrumented, and until it has seen a name of the driver's it calls nothing but the loader. That also
// rules out `std::atomic`, whose inline functions may come from an instrumented file.
#include "common/dlsym.hpp"

#include <dlfcn.h>

#include "cuda/entries/entry_points.hpp"

// The C library reads its return address to learn what `RTLD_NEXT` and `RTLD_DEFAULT` mean for the caller.
// Our `dlsym` must therefore jump to the function that `twinmem_choose_dlsym` returns, and C++ cannot promise
// a jump in place of a call.
#ifdef __x86_64__
#define OLDEST_GLIBC "GLIBC_2.2.5"
#define CHOOSE_AND_JUMP                    \
  "endbr64\n"                              \
  "push %rdi\n .cfi_adjust_cfa_offset 8\n" \
  "push %rsi\n .cfi_adjust_cfa_offset 8\n" \
  "push %rax\n .cfi_adjust_cfa_offset 8\n" \
  "call twinmem_choose_dlsym\n"            \
  "pop %rsi\n .cfi_adjust_cfa_offset -8\n" \
  "pop %rsi\n .cfi_adjust_cfa_offset -8\n" \
  "pop %rdi\n .cfi_adjust_cfa_offset -8\n" \
  "jmp *%rax\n"
#else  // CMake builds this file only for x86-64 and AArch64.
#define OLDEST_GLIBC "GLIBC_2.17"
#define CHOOSE_AND_JUMP                                                                              \
  "hint #34\n" /* This is `bti c`, which older assemblers lack. */                                   \
  "stp x29, x30, [sp, #-32]!\n .cfi_def_cfa_offset 32\n .cfi_offset 29, -32\n .cfi_offset 30, -24\n" \
  "stp x0, x1, [sp, #16]\n"                                                                          \
  "bl twinmem_choose_dlsym\n"                                                                        \
  "mov x16, x0\n"                                                                                    \
  "ldp x0, x1, [sp, #16]\n"                                                                          \
  "ldp x29, x30, [sp], #32\n .cfi_def_cfa_offset 0\n .cfi_restore 29\n .cfi_restore 30\n"            \
  "br x16\n"
#endif

// NOLINTNEXTLINE(portability-no-assembler)
asm(".pushsection .text\n .globl dlsym\n .type dlsym, %function\n .p2align 4\n"
    "dlsym:\n .cfi_startproc\n" CHOOSE_AND_JUMP ".cfi_endproc\n .size dlsym, . - dlsym\n .popsection\n");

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
