#pragma once

#include <cstdint>
#include <string_view>

#include <twinmem/export.hpp>

namespace twinmem::mpi::detail {

/// Whether MPI takes CUDA device addresses, from worst to best.
enum class GpuSupport : std::uint8_t {
  // A device address would crash these.
  NotReported,
  OffInCrayMpich,
  UcxLacksCuda,
  // These report support, so the transport `direct` may be asked for, but `auto` does not choose it.
  StaleIpcHandles,
  UnknownPath,
  /// MPI and the libraries beneath it all take device addresses.
  Complete
};

constexpr bool allows_direct(GpuSupport support) { return support >= GpuSupport::StaleIpcHandles; }

/// Asks the MPI that is running, and the UCX beneath it. They are asked only once.
TWINMEM_EXPORT GpuSupport gpu_support_of_mpi();
/// A clause for `Plan::explain` and for errors.
TWINMEM_EXPORT std::string_view describe(GpuSupport support);

}  // namespace twinmem::mpi::detail
