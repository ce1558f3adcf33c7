// Detects whether the MPI library in use is CUDA-aware.
#pragma once

#include <cstdint>
#include <string_view>

#include <twinmem/export.hpp>

namespace twinmem::mpi::detail {

/// Cray MPICH takes device memory only if this environment variable is 1.
inline constexpr const char* cray_support_variable = "MPICH_GPU_SUPPORT_ENABLED";
/// This variable is set if the interposer, and not the user, has set `cray_support_variable`.
inline constexpr const char* cray_support_is_ours_variable = "_TWINMEM_SET_MPICH_GPU_SUPPORT";

/// Says whether MPI accepts CUDA device addresses. The enumerators go from worst to best.
enum class GpuSupport : std::uint8_t {
  // In the next three cases, a device address would crash MPI.
  NotReported,
  OffInCrayMpich,
  UcxLacksCuda,
  // In the next two cases MPI reports support, so the user may ask for the transport `direct`, but `auto`
  // does not choose it.
  StaleIpcHandles,
  UnknownPath,
  /// MPI and the libraries beneath it all take device addresses.
  Complete
};

constexpr bool allows_direct(GpuSupport support) { return support >= GpuSupport::StaleIpcHandles; }

/// Queries the running MPI library, and the UCX beneath it. The first call caches the result.
TWINMEM_EXPORT GpuSupport gpu_support_of_mpi();
/// Returns a clause that describes `support`, for `Plan::explain` and for error messages.
TWINMEM_EXPORT std::string_view describe(GpuSupport support);

}  // namespace twinmem::mpi::detail
