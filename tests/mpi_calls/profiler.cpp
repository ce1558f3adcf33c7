// Each MPI_ wrapper counts its calls, and calls the PMPI_ name, which leads to twinmem's entry point again.
// Each PMPI_ wrapper is reached from that entry point, and calls MPI.
#include "mpi_calls/profiler.hpp"

#include <dlfcn.h>
#include <mpi.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <string>

#include "mpi/call.hpp"

namespace twinmem::test {
namespace {

using interpose::MpiFunction;
using interpose::Word;

std::span<const std::span<std::byte>> hidden;
int depth = 0;
thread_local Word first_argument = 0;

/// Only the outermost of MPI's nested calls changes the protection.
void protect_at_depth(int change, int protection) {
  if (hidden.empty()) return;
  depth += change;
  if (depth != (change > 0 ? 1 : 0)) return;
  for (const std::span<std::byte> pages : hidden) {
    if (mprotect(pages.data(), pages.size(), protection) != 0) std::abort();
  }
}

class Hiding {
 public:
  Hiding() { protect_at_depth(1, PROT_NONE); }
  Hiding(const Hiding&) = delete;
  Hiding& operator=(const Hiding&) = delete;
  ~Hiding() { protect_at_depth(-1, PROT_READ | PROT_WRITE); }
};

MpiFunction find(void* scope, const char* name) { return reinterpret_cast<MpiFunction>(dlsym(scope, name)); }

}  // namespace

void hide_from_mpi(std::span<const std::span<std::byte>> pages) { hidden = pages; }

/// Fortran calls this form.
extern "C" TWINMEM_EXPORT void hide_array_from_mpi(std::byte* first, std::size_t bytes) {
  static std::span<std::byte> array;
  array = {first, bytes};
  hide_from_mpi({&array, 1});
}

const void* latest_first_argument() {
  return reinterpret_cast<const void*>(first_argument);  // NOLINT(performance-no-int-to-ptr)
}

int profiled_calls(std::string_view name) {
  return *static_cast<std::atomic<int>*>(dlsym(RTLD_DEFAULT, ("calls_of_" + std::string(name)).c_str()));
}

// NOLINTBEGIN(readability-identifier-naming,*-macro-usage,*-macro-parentheses)
#define WORDS(type) \
  type a, type b, type c, type d, type e, type f, type g, type h, type i, type j, type k, type l, type m
#define ENTRY_POINTS(name, ...)                                        \
  TWINMEM_EXPORT std::atomic<int> calls_##name asm("calls_of_" #name); \
  TWINMEM_EXPORT int wrap_##name(WORDS(Word)) asm(#name);              \
  TWINMEM_EXPORT int wrap_P##name(WORDS(Word)) asm("P" #name);         \
  int wrap_##name(WORDS(Word)) {                                       \
    static const MpiFunction next = find(RTLD_DEFAULT, "P" #name);     \
    const int result = next(WORDS());                                  \
    ++calls_##name;                                                    \
    return result;                                                     \
  }                                                                    \
  int wrap_P##name(WORDS(Word)) {                                      \
    static const MpiFunction next = find(RTLD_NEXT, "P" #name);        \
    first_argument = a;                                                \
    const Hiding hiding;                                               \
    return next(WORDS());                                              \
  }
#include "mpi/entries/calls.inc"
// NOLINTEND(readability-identifier-naming,*-macro-usage,*-macro-parentheses)

}  // namespace twinmem::test
