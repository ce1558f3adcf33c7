#include "mpi/handlers/mpi_support.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "comm/calls.hpp"
#include "comm/gpu_support.hpp"
#include "mpi/handlers/buffers.hpp"

namespace twinmem::interpose {
namespace {

using mpi::detail::GpuSupport;

/// The first call on a device buffer sets this.
constinit std::atomic<bool> is_known_gpu_aware = false;

GpuSupport support_of_mpi(const mpi::detail::Runtime& runtime) {
  if (const std::optional<bool> setting = runtime.config.gpu_aware_mpi)
    return *setting ? GpuSupport::Complete : GpuSupport::NotReported;
  // An MPI that was started only through sessions cannot be asked.
  static const GpuSupport support =
      mpi::detail::mpi_running() ? mpi::detail::gpu_support_of_mpi() : GpuSupport::NotReported;
  return support;
}

#ifdef OPEN_MPI
/// Open MPI documents reductions and several non-blocking collectives as not GPU-aware, and it copies the
/// buffers of in-place calls on the host.
bool gpu_aware_mpi_has_collective(const Arguments& arguments) {
  const bool is_alltoall_in_place = arguments.function().operation() == Operation::Alltoall &&
                                    arguments.is(Parameter::SendBuf, static_cast<const void*>(MPI_IN_PLACE));
  return !arguments.function().is_reduction() && !arguments.has(Parameter::Request) && !is_alltoall_in_place;
}
#else
/// A user-defined operation runs on the host, and so needs host buffers.
bool gpu_aware_mpi_has_collective(const Arguments& arguments) {
  const std::array<MPI_Op, 12> predefined = {MPI_MAX, MPI_MIN, MPI_SUM,  MPI_PROD, MPI_LAND,   MPI_BAND,
                                             MPI_LOR, MPI_BOR, MPI_LXOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
  return !arguments.has(Parameter::Op) ||
         std::ranges::find(predefined, arguments.get<MPI_Op>(Parameter::Op)) != predefined.end();
}
#endif

}  // namespace

bool mpi_takes_device_memory(const mpi::detail::Runtime& runtime, const Arguments& arguments) {
  const GpuSupport support = support_of_mpi(runtime);
  const FunctionInfo& call = arguments.function();
  is_known_gpu_aware.store(support == GpuSupport::Complete, std::memory_order_relaxed);
  // A call that cannot be staged passes through if MPI reports GPU support, even if twinmem cannot confirm
  // it.
  if (!call.can_be_staged()) return mpi::detail::allows_direct(support);
  return support == GpuSupport::Complete &&
         (call.operation() == Operation::PointToPoint ||
          (call.is_collective() && gpu_aware_mpi_has_collective(arguments)));
}

bool passes_through_wherever_it_is(const Arguments& arguments) {
  const auto is_scalar_or_absent = [&](Parameter type) {
    return !arguments.has(type) || is_common_scalar(arguments.get<MPI_Datatype>(type));
  };
  return is_known_gpu_aware.load(std::memory_order_relaxed) &&
         arguments.function().operation() == Operation::PointToPoint &&
         is_scalar_or_absent(Parameter::SendType) && is_scalar_or_absent(Parameter::RecvType);
}

}  // namespace twinmem::interpose
