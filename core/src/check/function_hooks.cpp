#include "check/function_hooks.hpp"

#include <unwind.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <set>

#include "base/choose_and_jump.hpp"
#include "base/locks.hpp"
#include "base/protection_bypass.hpp"
#include "base/scope_exit.hpp"
#include "base/sizes.hpp"
#include "base/warnings.hpp"
#include "check/hooked_call.hpp"
#include "check/loaded_binaries.hpp"

#ifdef TWINMEM_CHOOSE_AND_JUMP
// NOLINTNEXTLINE(portability-no-assembler)
asm(TWINMEM_CHOOSE_AND_JUMP("twinmem_hooked_dlsym", "twinmem_before_dlsym") ".hidden twinmem_hooked_dlsym\n");
extern "C" [[gnu::visibility("hidden")]] void* twinmem_hooked_dlsym(void*, const char*);
// NOLINTNEXTLINE(portability-no-assembler)
asm(TWINMEM_CHOOSE_AND_JUMP("twinmem_hooked_dlopen",
                            "twinmem_before_dlopen") ".hidden twinmem_hooked_dlopen\n");
extern "C" [[gnu::visibility("hidden")]] void* twinmem_hooked_dlopen(const char*, int);
#endif

namespace twinmem::detail {
namespace {

// The hooks are on the heap, where `replace_stored_pointers` does not find their original functions.
constexpr std::size_t most_hooks = 384;
constinit std::array<std::atomic<const Hook*>, most_hooks> hooks = {};

template <std::size_t Index, class... Words>
std::uintptr_t enter_hook(Words... arguments) {
  return call_hooked(*hooks[Index].load(std::memory_order_acquire), {arguments...});
}

template <std::size_t>
using Word = std::uintptr_t;

template <std::size_t Index, std::size_t... Positions>
constexpr auto entry_for(std::index_sequence<Positions...> /*positions*/) {
  return &enter_hook<Index, Word<Positions>...>;
}

template <std::size_t... Indices>
constexpr auto entries_for(std::index_sequence<Indices...> /*indices*/) {
  constexpr std::make_index_sequence<std::tuple_size_v<HookArguments>> positions;
  // Clang 19 cannot deduce a std::array's type from more than 256 elements.
  return std::array<decltype(entry_for<0>(positions)), sizeof...(Indices)>{entry_for<Indices>(positions)...};
}

constexpr auto hook_entries = entries_for(std::make_index_sequence<most_hooks>());

constinit std::atomic<void*> original_dlsym = nullptr;
constinit std::atomic<void*> original_dlopen = nullptr;
constinit std::atomic<std::uintptr_t> libc_begin = 0;
constinit std::atomic<std::uintptr_t> libc_end = 0;
constinit std::atomic<std::uintptr_t> libc_memcpy = 0;
constinit std::atomic<std::uintptr_t> driver_begin = 0;
constinit std::atomic<std::uintptr_t> driver_end = 0;
constinit std::atomic<std::uint64_t> updates_since_lookup = 0;
constinit std::atomic<bool> updating = false;

bool is_driver(std::string_view name) { return name.starts_with("libcuda.so"); }

bool is_left_alone(std::string_view name) {
  constexpr auto starts = std::to_array<std::string_view>(
      {"libc.so", "ld-linux", "linux-vdso", "libasan", "libtsan", "libubsan", "libclang_rt", "libnvidia-"});
  return is_driver(name) ||
         std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); });
}

/// Rewrites the binaries. One thread uses it at a time.
class HookInstaller {
 public:
  void hook_new_binaries() {
    const auto loads = count_loads();
    if (loads == loads_) return;
    if (loads.second != loads_.second) hooked_.clear();  // Another binary may have taken an old one's place.
    loads_ = loads;
    for (const LoadedBinary& binary : loaded_binaries()) {
      if (!hooked_.emplace(binary.base, binary.path).second) continue;
      if (is_driver(binary.name())) find_driver_functions(binary);
      if (binary.name().starts_with("libc.so")) {
        std::tie(libc_begin, libc_end) = binary.extent();
        libc_memcpy = address_of(OpenBinary(binary).find_own("memmove"));
      }
      if (!is_left_alone(binary.name())) hook_imports(binary);
    }
  }

  /// A CUDA runtime, also a static one, keeps the driver's functions in variables, which it fills at its
  /// start.
  void hook_stored_driver_functions() const {
    if (driver_functions_.empty()) return;
    const ProtectionBypass bypass;
    replace_stored_pointers(
        [](std::string_view name) { return !is_left_alone(name) && !name.starts_with("libtwinmem"); },
        driver_functions_);
  }

 private:
  static void* entry_at(std::size_t index) { return reinterpret_cast<void*>(hook_entries.at(index)); }

  /// Returns null if the function is a hook already, or if there is no room for another.
  void* hook_for(const OpenBinary& binary, std::string_view name, void* function) {
    for (std::size_t i = 0; i < used_; ++i) {
      if (entry_at(i) == function) return nullptr;
      if (hooks.at(i).load()->original == function) return entry_at(i);
    }
    if (used_ == most_hooks) return nullptr;
    auto* const hook = new Hook{*hooked_function(name), function, {}};
    if (name.find("MPI_") != std::string_view::npos) {
      const auto find = [&]<class Function>(Function*& query, const char* symbol) {
        query = reinterpret_cast<Function*>(binary.find(symbol));
      };
      find(hook->mpi.type_size, "PMPI_Type_size_x");
      find(hook->mpi.type_extent, "PMPI_Type_get_extent");
      find(hook->mpi.type_true_extent, "PMPI_Type_get_true_extent");
      find(hook->mpi.comm_rank, "PMPI_Comm_rank");
      find(hook->mpi.comm_size, "PMPI_Comm_size");
      find(hook->mpi.comm_is_inter, "PMPI_Comm_test_inter");
      hook->mpi.is_open_mpi = binary.find("ompi_mpi_comm_world") != nullptr;
    }
    hooks.at(used_) = hook;
    return entry_at(used_++);
  }

  static void* hook_for_loader([[maybe_unused]] bool opens, [[maybe_unused]] void* function) {
#ifdef TWINMEM_CHOOSE_AND_JUMP
    void* known = nullptr;
    if ((opens ? original_dlopen : original_dlsym).compare_exchange_strong(known, function) ||
        known == function)
      return opens ? reinterpret_cast<void*>(&twinmem_hooked_dlopen)
                   : reinterpret_cast<void*>(&twinmem_hooked_dlsym);
#endif
    return nullptr;
  }

  void hook_imports(const LoadedBinary& binary) {
    const OpenBinary open(binary);
    open.replace_imports(
        [](std::string_view name) { return name == "dlsym" || name == "dlopen" || hooked_function(name); },
        [&](std::string_view name, void* function) -> void* {
          // The libraries that a library opens inherit its search path, which a wrapper would lose.
          if (name == "dlopen" && !binary.path.empty() && open.has_inherited_search_path()) return nullptr;
          return name.starts_with("dl") ? hook_for_loader(name == "dlopen", function)
                                        : hook_for(open, name, function);
        });
  }

  void find_driver_functions(const LoadedBinary& driver) {
    std::tie(driver_begin, driver_end) = driver.extent();
    driver_functions_.clear();
    const OpenBinary open(driver);
    for (const char* const name : hooked_driver_functions()) {
      void* const function = open.find(name);
      if (void* const hook = function != nullptr ? hook_for(open, name, function) : nullptr)
        driver_functions_.emplace_back(function, hook);
    }
  }

  std::pair<std::uint64_t, std::uint64_t> loads_;
  std::set<std::pair<std::uintptr_t, std::string>> hooked_;
  std::size_t used_ = 0;
  std::vector<std::pair<void*, void*>> driver_functions_;
};

HookInstaller& installer() {
  static auto* const made = new HookInstaller;
  return *made;
}

/// Returns false if this thread or another is updating the hooks already. Waiting for another could deadlock
/// on the loader's lock.
bool update_hooks(bool stored_pointers_too) noexcept {
  if (updating.exchange(true, std::memory_order_acquire)) return false;
  const ScopeExit done([] { updating.store(false, std::memory_order_release); });
  or_warn("check mode", [&] {
    installer().hook_new_binaries();
    // Nothing announces that a runtime has started, so the search is repeated, ever more rarely.
    if (stored_pointers_too && std::has_single_bit(++updates_since_lookup))
      installer().hook_stored_driver_functions();
  });
  return true;
}

}  // namespace

/// A program calls `dlsym` before it uses a library that it has just loaded, and a CUDA runtime calls it at
/// its start, which is before its first kernel.
extern "C" [[gnu::used, gnu::visibility("hidden")]] void* twinmem_before_dlsym(void* /*handle*/,
                                                                               const char* name) noexcept {
  if (!CriticalSection::on_this_thread() && update_hooks(false) && std::string_view(name).starts_with("cu")) {
    protect_checked_blocks();
    updates_since_lookup = 0;
  }
  return original_dlsym;
}

/// The search for a library depends on who calls `dlopen`, so only a call with a plain path can be wrapped.
extern "C" [[gnu::used, gnu::visibility("hidden")]] void* twinmem_before_dlopen(const char* path,
                                                                                int /*flags*/) noexcept {
  const std::string_view text = path != nullptr ? path : "";
  if (text.find('/') == text.npos || text.find('$') != text.npos) return original_dlopen;
  return reinterpret_cast<void*>(+[](const char* file, int flags) {
    void* const handle = reinterpret_cast<void* (*)(const char*, int)>(original_dlopen.load())(file, flags);
    if (handle != nullptr && !CriticalSection::on_this_thread()) update_hooks(false);
    return handle;
  });
}

void update_function_hooks() noexcept {
  if (!CriticalSection::on_this_thread()) update_hooks(true);
}

bool is_in_c_library(std::uintptr_t code) noexcept { return libc_begin <= code && code < libc_end; }

// `memcpy` shares the code of `memmove`, which has under 3 KiB and begins shortly before its entry.
bool is_in_memcpy(std::uintptr_t code) noexcept { return code - (libc_memcpy - 256) < 3 * kib; }

bool is_called_by_driver() noexcept {
  bool found = false;
  const auto visit = [](_Unwind_Context* context, void* data) {
    const std::uintptr_t address = _Unwind_GetIP(context);
    *static_cast<bool*>(data) = driver_begin <= address && address < driver_end;
    return *static_cast<bool*>(data) ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  if (driver_end != 0) _Unwind_Backtrace(visit, &found);
  return found;
}

}  // namespace twinmem::detail
