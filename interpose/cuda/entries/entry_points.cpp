// This file makes an entry point for each row of the table of calls. A program reaches one in three ways: by
// linking the driver's symbol, through `dlsym`, or through `cuGetProcAddress`.
#include "cuda/entries/entry_points.hpp"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstring>
#include <string_view>

#include "common/dlsym.hpp"
#include "common/loading.hpp"
#include "cuda/call.hpp"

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

/// Returns the function that a program which links the symbol would call without twinmem, or null.
void* find_next(const char* symbol) {
  void* const found = libc_dlsym()(RTLD_NEXT, symbol);
  if (found == nullptr) dlerror();
  return found;
}

Result forward(DriverFunction* original, TWINMEM_WORD_PARAMETERS) { return original(TWINMEM_WORD_ARGUMENTS); }

bool is_wrapped_by_later_tool();

/// The function takes no lock. A caller in a library's constructor holds the dynamic loader's lock, and would
/// deadlock with a thread that is loading the handlers.
Handler* load_handler(const char* symbol) {
  static constinit std::atomic<FindHandler*> find_handler = nullptr;
  static constinit std::atomic<bool> has_failed = false;
  if (find_handler == nullptr && !has_failed) {
    // `RTLD_NOW` makes the load fail if the program has brought a twinmem that lacks a symbol.
    void* const library = load_twinmem_library(TWINMEM_CUDA_HANDLERS_SONAME, RTLD_NOW);
    void* const found = library == nullptr ? nullptr : libc_dlsym()(library, find_handler_name);
    if (found == nullptr && !has_failed.exchange(true))
      print_warning("the program's CUDA calls go to the driver unchanged: %s", dlerror());
    find_handler = reinterpret_cast<FindHandler*>(found);
  }
  Handler* const handler = has_failed ? nullptr : find_handler.load()(symbol, find_original);
  return handler != nullptr ? handler : forward;
}

/// Returns false if the process has no driver, or its driver lacks the function.
[[gnu::noinline]] bool resolve_entry_point(EntryPoint& entry) {
  void* original = find_original(entry.symbol);
  if (original == nullptr) return false;
  if (is_wrapped_by_later_tool()) {
    if (void* const next = find_next(entry.symbol)) original = next;
    entry.handler = forward;
  } else if (entry.handler == nullptr) {
    entry.handler = load_handler(entry.symbol);
  }
  entry.original = reinterpret_cast<DriverFunction*>(original);
  return true;
}

[[gnu::noinline]] Result enter(EntryPoint& entry, TWINMEM_WORD_PARAMETERS) {
  if (entry.original == nullptr && !resolve_entry_point(entry)) return Result::NotInitialized;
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

/// Returns true if a library that comes after this one wraps an intercepted function, as a tracer or a GPU
/// quota does. It would miss the calls that twinmem serves, so twinmem then serves none. The driver must be
/// loaded.
bool is_wrapped_by_later_tool() {
  enum class Answer : std::uint8_t { Unknown, Yes, No };
  static constinit std::atomic<Answer> answer = Answer::Unknown;
  if (answer != Answer::Unknown) return answer == Answer::Yes;
  for (const EntryPoint* const entry : entry_points) {
    const void* const next = find_next(entry->symbol);
    if (next == nullptr || next == find_original(entry->symbol)) continue;
    if (answer.exchange(Answer::Yes) == Answer::Unknown)
      print_warning("the program's CUDA calls go to the driver unchanged, since %s wraps them",
                    library_of(next));
    return true;
  }
  answer = Answer::No;
  return false;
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
  // With `RTLD_DEFAULT`, `dlsym` already finds the entry point, which is wrong if the driver is not loaded.
  return handle != RTLD_DEFAULT || find_original(symbol) == nullptr;
}

void* look_up_driver_symbol(void* handle, const char* symbol) noexcept {
  void* const entry = reinterpret_cast<void*>(entry_point_of(symbol)->function);
  void* const original = find_original(symbol);
  const bool replaces = original != nullptr && !is_wrapped_by_later_tool();
  // The program's own lookup comes last, so that `dlerror` describes it.
  void* found = next_dlsym()(handle, symbol);
  // A search of the global scope must give what lies behind the entry point, which may be nothing.
  if (found == entry) found = libc_dlsym()(RTLD_NEXT, symbol);
  return replaces && found == original ? entry : found;
}

}  // namespace twinmem::interpose::cuda
