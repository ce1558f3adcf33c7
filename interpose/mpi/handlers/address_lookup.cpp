#include "mpi/handlers/address_lookup.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <fstream>
#include <limits>
#include <string>

// glibc keeps the end of the heap here. `sbrk(0)` would give the same, but UCX replaces it with a system
// call.
extern "C" void* __curbrk;  // NOLINT(readability-identifier-naming)

namespace twinmem::interpose {
namespace {

using mpi::detail::Location;
using mpi::detail::Range;
using mpi::detail::Runtime;

/// This is the driver's `cuPointerGetAttributes`. It fails, and does nothing, until the program starts CUDA.
using GetAttributes = int (*)(unsigned count, const int* attributes, void** values,
                              unsigned long long address);

constinit std::atomic<GetAttributes> get_attributes = nullptr;

/// Looks for the CUDA driver again only if the process has loaded a library since the last look.
bool find_driver() noexcept {
  static constinit std::atomic<unsigned long long> loads_at_last_look = 0;
  unsigned long long loads = 0;
  const auto count_loads = [](dl_phdr_info* object, std::size_t /*size*/, void* count) {
    *static_cast<unsigned long long*>(count) = object->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(count_loads, &loads);
  if (loads != loads_at_last_look) {
    if (void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD))
      get_attributes = reinterpret_cast<GetAttributes>(dlsym(driver, "cuPointerGetAttributes"));
    loads_at_last_look = loads;
  }
  return get_attributes != nullptr;
}

Runtime* simulated_runtime() noexcept {
  Runtime* const runtime = mpi::detail::running();
  return runtime != nullptr && runtime->backend->traits().simulated ? runtime : nullptr;
}

Location ask_driver(std::uintptr_t address) {
  // These are CU_POINTER_ATTRIBUTE_MEMORY_TYPE, _IS_MANAGED and _DEVICE_ORDINAL.
  static constexpr std::array attributes = {2, 8, 9};
  // These are CU_MEMORYTYPE_HOST and _DEVICE.
  constexpr int pinned_memory = 1;
  constexpr int device_memory = 2;
  int type = 0;
  int is_managed = 0;
  int device = 0;
  std::array<void*, 3> values = {&type, &is_managed, &device};
  const GetAttributes query = get_attributes.load(std::memory_order_relaxed);
  if (query == nullptr || query(attributes.size(), attributes.data(), values.data(), address) != 0 ||
      type == 0)
    return {MemoryType::Pageable, 0};
  if (is_managed != 0) return {MemoryType::Unified, std::max(device, 0)};
  return {type == device_memory   ? MemoryType::Device
          : type == pinned_memory ? MemoryType::Pinned
                                  : MemoryType::Pageable,
          device};
}

/// Returns the lowest address of the heap that `brk` grows, or the highest of all addresses if that is
/// unknown.
[[gnu::noinline]] std::uintptr_t find_heap() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.ends_with(" [heap]")) return std::stoull(line, nullptr, 16);
  }
  return std::numeric_limits<std::uintptr_t>::max();
}

/// Returns the addresses that this thread's stack may have, or an empty range if they are unknown.
[[gnu::noinline]] Range find_stack() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {1, 1};
  void* lowest = nullptr;
  std::size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  return {detail::address_of(lowest), detail::address_of(lowest) + bytes};
}

/// The driver takes over 100 ns to say that it does not know an address. The small messages for which that
/// matters mostly lie on the heap or in the stack's live frames, where no device memory can be.
bool is_on_heap_or_stack(std::uintptr_t address) {
  static const std::uintptr_t heap = find_heap();
  if (address >= heap && address < detail::address_of(__curbrk)) return true;
  const std::uintptr_t frame = detail::address_of(__builtin_frame_address(0));
  if (address < frame) return false;
  static thread_local const Range stack = find_stack();
  return frame >= stack.begin && address < stack.end;
}

}  // namespace

bool may_have_device_memory() noexcept {
  return get_attributes.load(std::memory_order_relaxed) != nullptr || simulated_runtime() != nullptr ||
         find_driver();
}

Location location_at(std::uintptr_t address) {
  if (is_on_heap_or_stack(address)) return {MemoryType::Pageable, 0};
  if (Runtime* const runtime = simulated_runtime())
    return runtime->backend->memory().locate(reinterpret_cast<const void*>(address));  // NOLINT(*-int-to-ptr)
  return ask_driver(address);
}

}  // namespace twinmem::interpose
