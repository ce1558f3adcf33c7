// Declares the functions of `libtwinmem_kokkos` that the other headers call. They use no Kokkos type, so one
// build of the library serves every Kokkos.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include <twinmem/call_site.hpp>
#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem::kokkos::detail {

/// Selects what a block is allocated for: one of the four memory spaces, or a `DualView`. The two sides of a
/// `OneArrayDualView` block have the same address, even on the `sim` backend.
enum class Memory : std::uint8_t { Device, Pinned, Unified, Mirrored, DualView, OneArrayDualView };

/// Holds the device number of a CUDA execution space instance, or nothing in a host-only Kokkos.
using CudaDevice = std::optional<int>;

/// Holds the device of Kokkos's default instance, and the device of the instance that a call was given.
struct KernelDevices {
  CudaDevice of_default_instance;
  CudaDevice of_instance;
};

/// Allocates a block, and returns the address that kernels use, or the host address for a `DualView`. The
/// result is not null even for zero bytes, as with Kokkos's own spaces.
TWINMEM_EXPORT void* allocate(Memory memory, std::size_t bytes, std::string_view label,
                              const KernelDevices& devices);

/// Returns the address on `side` of the `bytes` bytes at `ptr`. Throws `InvalidPointer` unless all of them
/// have a fixed address there.
TWINMEM_EXPORT void* address_on_side(Side side, const void* ptr, std::size_t bytes);

/// Lets Kokkos's kernels use the device side of the block at `ptr`. Throws `Error` if they run on another
/// backend or device.
TWINMEM_EXPORT void prepare_for_kernels(const void* ptr, const KernelDevices& devices);

/// Stores the allocation record of `data`, because `kokkos_free` and `kokkos_realloc` are given only the
/// address.
TWINMEM_EXPORT void register_record(const void* data, void* record);
/// Returns the allocation record of `data`. Throws `InvalidPointer` if none is registered.
TWINMEM_EXPORT void* find_record(const void* data);
TWINMEM_EXPORT void unregister_record(const void* data) noexcept;

/// Records that the program chooses a side of some `DualView` by a space, as `modify<Space>()` does, in a
/// host-only Kokkos. The function runs before `main`, and returns true so that it can initialise a variable.
TWINMEM_EXPORT bool note_side_chosen_by_space() noexcept;
TWINMEM_EXPORT bool side_is_chosen_by_space() noexcept;

/// Names what a `DualView` tells check mode.
enum class DualViewEvent : std::uint8_t {
  Initialised,  ///< Neither side holds values that the other needs.
  Marked,
  MarksCleared,
  SyncToHostSkipped,
  SyncToDeviceSkipped
};

/// Becomes true once `is_checked` has seen that twinmem runs without check mode.
TWINMEM_EXPORT extern std::atomic<bool> check_mode_is_off;
/// Returns true if check mode wants to be told of that event on the block at `host`.
TWINMEM_EXPORT bool is_checked(DualViewEvent event, const void* host) noexcept;
/// Tells check mode of an event on `bytes` bytes from `host`. Unless the event is `Marked`, the kernels that
/// use those bytes must have finished.
TWINMEM_EXPORT void tell_check_mode(DualViewEvent event, const void* host, std::size_t bytes, CallSite site);

/// Returns true to the first caller in the process, which then installs the hook.
TWINMEM_EXPORT bool claim_hook_installation();
/// Adds an allocation that Kokkos Tools has reported to the registry.
TWINMEM_EXPORT void on_allocate(std::string_view space, std::string_view label, const void* ptr,
                                std::size_t bytes) noexcept;
/// Removes an allocation that Kokkos is about to free from the registry.
TWINMEM_EXPORT void on_deallocate(std::string_view space, const void* ptr) noexcept;

}  // namespace twinmem::kokkos::detail
