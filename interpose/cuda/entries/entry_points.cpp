// This file makes an entry point for each row of the table of calls. A program reaches one in three ways: by
// linking the driver's symbol, through `dlsym`, or through `cuGetProcAddress`.
#include "cuda/entries/entry_points.hpp"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstring>
#include <string_view>

#include "common/loading.hpp"
#include "cuda/call.hpp"
#include "cuda/entries/dlsym.hpp"

namespace twinmem::interpose::cuda {
namespace {

struct EntryPoint {
  const char* symbol;
  int version;
  DriverFunction* function;
  std::atomic<Handler*> handler = nullptr;
  std::atomic<DriverFunction*> original = nullptr;
};

/// Returns null until the program has loaded the driver. twinmem never loads it.
void* find_original(const char* symbol) {
  static constinit std::atomic<void*> driver = nullptr;
  if (driver == nullptr) driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* const found = driver == nullptr ? nullptr : libc_dlsym()(driver, symbol);
  if (found == nullptr) dlerror();  // The program must not see this failure.
  return found;
}

Result forward(DriverFunction* original, TWINMEM_WORD_PARAMETERS) { return original(TWINMEM_WORD_ARGUMENTS); }

/// Takes no lock, since the call may come from a library's constructor while another thread waits to load
/// twinmem.
Handler* load_handler(const char* symbol) {
  static constinit std::atomic<FindHandler*> find_handler = nullptr;
  static constinit std::atomic<bool> has_failed = false;
  if (find_handler == nullptr && !has_failed) {
    void* const library = load_twinmem_library(TWINMEM_CUDA_HANDLERS_SONAME);
    void* const found = library == nullptr ? nullptr : libc_dlsym()(library, find_handler_name);
    if (found == nullptr && !has_failed.exchange(true))
      print_warning("the program's CUDA calls go to the driver unchanged: %s", dlerror());
    find_handler = reinterpret_cast<FindHandler*>(found);
  }
  Handler* const handler = has_failed ? nullptr : find_handler.load()(symbol, find_original);
  return handler != nullptr ? handler : forward;
}

/// Returns false if the process has no driver, or its driver lacks the function.
[[gnu::noinline]] bool connect(EntryPoint& entry) {
  auto* const original = reinterpret_cast<DriverFunction*>(find_original(entry.symbol));
  if (original == nullptr) return false;
  if (entry.handler == nullptr) entry.handler = load_handler(entry.symbol);
  entry.original = original;
  return true;
}

[[gnu::noinline]] Result enter(EntryPoint& entry, TWINMEM_WORD_PARAMETERS) {
  if (entry.original == nullptr && !connect(entry)) return Result::NotInitialized;
  return entry.handler.load()(entry.original, TWINMEM_WORD_ARGUMENTS);
}

Result get_proc_address(DriverFunction* original, TWINMEM_WORD_PARAMETERS);

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,*-macro-parentheses)
// The table points to a hidden function, since the exported name may resolve to another tool's function.
#define ENTRY_POINT(symbol, version, first_handler)                                                          \
  extern "C" Result twinmem_##symbol(TWINMEM_WORD_PARAMETERS);                                               \
  constinit EntryPoint entry_##symbol = {#symbol, version, twinmem_##symbol, first_handler};                 \
  Result twinmem_##symbol(TWINMEM_WORD_PARAMETERS) { return enter(entry_##symbol, TWINMEM_WORD_ARGUMENTS); } \
  extern "C"                                                                                                 \
      [[gnu::visibility("default"), gnu::alias("twinmem_" #symbol)]] Result symbol(TWINMEM_WORD_PARAMETERS);
ENTRY_POINT(cuGetProcAddress, 11030, get_proc_address)
ENTRY_POINT(cuGetProcAddress_v2, 12000, get_proc_address)
#define INTERCEPT(symbol, version, ...) ENTRY_POINT(symbol, version, nullptr)
#include "cuda/calls.inc"
#undef INTERCEPT
// NOLINTEND(readability-identifier-naming,*-macro-parentheses)

namespace {

constexpr std::array entry_points = {
    &entry_cuGetProcAddress,
    &entry_cuGetProcAddress_v2,
#define INTERCEPT(symbol, ...) &entry_##symbol,
#include "cuda/calls.inc"
#undef INTERCEPT
};

const EntryPoint* entry_point_of(std::string_view symbol) {
  for (const EntryPoint* const entry : entry_points) {
    if (entry->symbol == symbol) return entry;
  }
  return nullptr;
}

/// Replaces the result only if it is the very function that the driver gives for a row's name, version and
/// stream flag. A newer function of the same name may have other parameters, and so passes through.
Result get_proc_address(DriverFunction* original, TWINMEM_WORD_PARAMETERS) {
  const Result result = original(TWINMEM_WORD_ARGUMENTS);
  // NOLINTBEGIN(performance-no-int-to-ptr)
  const auto* const name = reinterpret_cast<const char*>(a);
  auto* const found = reinterpret_cast<void**>(b);
  // NOLINTEND(performance-no-int-to-ptr)
  if (result != Result::Success || *found == nullptr) return result;
  const auto ask_driver = reinterpret_cast<Result (*)(const char*, void**, int, std::uint64_t, void*)>(
      reinterpret_cast<void*>(original));
  for (const EntryPoint* const entry : entry_points) {
    const std::string_view symbol = entry->symbol;
    if (std::string_view(entry->symbol, std::strcspn(entry->symbol, "_")) != name) continue;
    // These are CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM and _LEGACY_STREAM.
    const std::uint64_t flags = symbol.ends_with("_ptds") || symbol.ends_with("_ptsz") ? 2 : 1;
    void* known = nullptr;
    if (ask_driver(name, &known, entry->version, flags, nullptr) == Result::Success && known == *found &&
        find_original(entry->symbol) != nullptr) {
      *found = reinterpret_cast<void*>(entry->function);
      break;
    }
  }
  return result;
}

}  // namespace

bool needs_own_lookup(void* handle, const char* symbol) noexcept {
  if (handle == RTLD_NEXT || entry_point_of(symbol) == nullptr) return false;
  // `RTLD_DEFAULT` finds the entry point by itself, which is wrong only if there is no driver behind it.
  return handle != RTLD_DEFAULT || find_original(symbol) == nullptr;
}

void* look_up_driver_symbol(void* handle, const char* symbol) noexcept {
  void* const entry = reinterpret_cast<void*>(entry_point_of(symbol)->function);
  void* const original = find_original(symbol);
  // The program's own lookup comes last, so that `dlerror` describes it.
  void* found = next_dlsym()(handle, symbol);
  if (found == entry && original == nullptr) found = libc_dlsym()(RTLD_NEXT, symbol);
  return found != nullptr && found == original ? entry : found;
}

}  // namespace twinmem::interpose::cuda
