// The compiled part of twinmem::kokkos. It knows no Kokkos type, so one build serves every Kokkos.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem::kokkos::detail {

/// `Dual` and `Shared` are for a `DualView`. The sides of a `Shared` block have one address, even on `sim`.
enum class Memory : std::uint8_t { Device, Pinned, Unified, Mirrored, Dual, Shared };

/// The device of a CUDA instance; none with a host-only Kokkos.
using CudaDevice = std::optional<int>;

/// Where Kokkos's kernels run by default, and where those of one instance do.
struct Devices {
  CudaDevice standard;
  CudaDevice instance;
};

/// The address that kernels use, or the host's of a `Dual` block. Never null, as Kokkos's own spaces are not
/// for an empty View.
TWINMEM_EXPORT void* allocate(Memory memory, std::size_t bytes, std::string_view label,
                              const Devices& devices);

/// The same bytes on `side`. Throws `InvalidPointer` if they are not all there.
TWINMEM_EXPORT void* same_bytes_on(Side side, const void* ptr, std::size_t bytes);

/// Call before kernels get the device side of the block at `ptr`. Throws `Error` if they could not use it.
TWINMEM_EXPORT void offer_to_kernels(const void* ptr, const Devices& devices);

// `kokkos_free` and `kokkos_realloc` are given only an address, and need its record.
TWINMEM_EXPORT void remember_record(const void* data, void* record);
TWINMEM_EXPORT void* recall_record(const void* data);
TWINMEM_EXPORT void forget_record(const void* data) noexcept;

/// Records that the program names a side of some `DualView` by a type, as in `modify<Space>()`, with a
/// host-only Kokkos. It runs before `main`, and returns true so that it can initialise a variable.
TWINMEM_EXPORT bool note_sides_named_by_type() noexcept;
TWINMEM_EXPORT bool sides_named_by_type() noexcept;

/// True for the first caller in the process.
TWINMEM_EXPORT bool claim_hook();
/// Take the arguments of Kokkos Tools' callbacks.
TWINMEM_EXPORT void on_allocate(std::string_view space, std::string_view label, const void* ptr,
                                std::size_t bytes) noexcept;
TWINMEM_EXPORT void on_deallocate(std::string_view space, const void* ptr) noexcept;

}  // namespace twinmem::kokkos::detail
