#include "comm/gpu_support.hpp"

#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <sstream>
#include <string>

#include "comm/ucx_library.hpp"

namespace twinmem::mpi::detail {

namespace {

/// Looks up an MPI extension at run time, since the loaded MPI may differ from the MPI that twinmem was built
/// with. Returns null if the function is missing. The interposer answers yes in
/// MPI's place, so the lookup goes past it.
template <class Function>
Function* find_mpi_extension(const char* name) {
  auto* const find_original =
      reinterpret_cast<void* (*)(const char*)>(dlsym(RTLD_DEFAULT, "twinmem_original_mpi_function"));
  return reinterpret_cast<Function*>(find_original != nullptr ? find_original(name)
                                                              : dlsym(RTLD_DEFAULT, name));
}

std::string library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text = {};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return text.data();
}

using Release = std::array<int, 3>;

/// Returns the release number that follows `name`, if `version` starts with `name`.
std::optional<Release> release_of(std::string_view name, const std::string& version) {
  if (!version.starts_with(name)) return std::nullopt;
  std::istringstream numbers(version.substr(name.size()));
  Release release = {};
  for (int& number : release) {
    if (!(numbers >> number) || numbers.get() != '.') break;
  }
  return release;
}

/// Reads MPI's control variables through the tool information interface (`MPI_T`).
class ControlVariables {
 public:
  ControlVariables() {
    // Open MPI 4 overwrites its own thread level with the level passed to `MPI_T_init_thread`, so the current
    // level is passed.
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    initialised_ = MPI_T_init_thread(level, &level) == MPI_SUCCESS;
  }
  ControlVariables(const ControlVariables&) = delete;
  ControlVariables& operator=(const ControlVariables&) = delete;
  ~ControlVariables() {
    if (initialised_) MPI_T_finalize();
  }

  /// Returns whether the flag or number `name` is nonzero, or nothing if the variable cannot be read.
  std::optional<bool> read(const char* name) const {
    int index = 0;
    int count = 0;
    MPI_T_cvar_handle handle = MPI_T_CVAR_HANDLE_NULL;
    if (!initialised_ || MPI_T_cvar_get_index(name, &index) != MPI_SUCCESS ||
        MPI_T_cvar_handle_alloc(index, nullptr, &handle, &count) != MPI_SUCCESS)
      return std::nullopt;
    std::array<long long, 2> value = {};  // The array has room for a number of any width.
    const bool known = count == 1 && MPI_T_cvar_read(handle, value.data()) == MPI_SUCCESS;
    MPI_T_cvar_handle_free(&handle);
    return known ? std::optional(value[0] != 0) : std::nullopt;
  }

 private:
  bool initialised_;
};

bool reports_support() {
  // MPICH and its derivatives have both queries. Before MPICH 4.0, `MPIX_Query_cuda_support` aborts, so it is
  // tried last.
  if (auto* const query = find_mpi_extension<int(int, int*)>("MPIX_GPU_query_support")) {
    constexpr int cuda = 0;  // This is the value of MPIX_GPU_SUPPORT_CUDA.
    int supported = 0;
    return query(cuda, &supported) == MPI_SUCCESS && supported != 0;
  }
  auto* const query = find_mpi_extension<int()>("MPIX_Query_cuda_support");
  return query != nullptr && query() == 1;
}

GpuSupport support_of_ucx(const char* settings_prefix) {
  if (!ucx::is_loaded()) return GpuSupport::UnknownPath;
  return ucx::takes_cuda_memory(settings_prefix) ? GpuSupport::Complete : GpuSupport::UcxLacksCuda;
}

GpuSupport support_of_open_mpi(const Release& release) {
  const ControlVariables variables;
  // Before Open MPI 5, `MPIX_Query_cuda_support` tells only how Open MPI was built.
  if (release[0] < 5 && !variables.read("opal_cuda_support").value_or(false)) return GpuSupport::NotReported;
  // Only the selected point-to-point layer (PML) keeps its control variables. The layer ob1 copies device
  // memory itself, ucx passes device memory on to UCX, and cm passes it on to a library that cannot be
  // queried.
  if (variables.read("pml_ucx_priority").has_value()) return support_of_ucx("MPI");
  return variables.read("pml_ob1_priority").has_value() ? GpuSupport::Complete : GpuSupport::UnknownPath;
}

GpuSupport support_of_mpich(const Release& release, const std::string& version) {
  const GpuSupport network =
      version.find("ch4:ucx") == std::string::npos ? GpuSupport::Complete : support_of_ucx(nullptr);
  // Before 4.3.1, MPICH drops a cached IPC handle only in its own cudaFree, which a static CUDA runtime never
  // calls. After twinmem frees cached memory, a peer could read the memory that used to be at an address.
  return release < Release{4, 3, 1} ? std::min(network, GpuSupport::StaleIpcHandles) : network;
}

GpuSupport support_of_cray_mpich() {
  const char* const enabled = std::getenv(cray_support_variable);
  if (enabled == nullptr || std::string_view(enabled) != "1" ||
      std::getenv(cray_support_is_ours_variable) != nullptr)
    return GpuSupport::OffInCrayMpich;
  return reports_support() ? GpuSupport::Complete : GpuSupport::NotReported;
}

GpuSupport query_gpu_support() {
  const std::string version = library_version();
  if (version.find("CRAY MPICH") != std::string::npos) return support_of_cray_mpich();
  if (!reports_support()) return GpuSupport::NotReported;
  if (const auto release = release_of("Open MPI v", version)) return support_of_open_mpi(*release);
  if (const auto release = release_of("MPICH Version:", version)) return support_of_mpich(*release, version);
  return GpuSupport::UnknownPath;
}

}  // namespace

GpuSupport gpu_support_of_mpi() {
  static const GpuSupport support = query_gpu_support();
  return support;
}

std::string_view describe(GpuSupport support) {
  switch (support) {
    case GpuSupport::NotReported:
      return "MPI does not report GPU support";
    case GpuSupport::OffInCrayMpich:
      return "Cray MPICH takes device memory only with MPICH_GPU_SUPPORT_ENABLED=1";
    case GpuSupport::UcxLacksCuda:
      return "MPI runs over a UCX that does not report CUDA support";
    case GpuSupport::StaleIpcHandles:
      return "MPICH before 4.3.1 keeps IPC handles of device memory that has been freed";
    case GpuSupport::UnknownPath:
      return "MPI reports GPU support, but its network library is not known to take device memory";
    case GpuSupport::Complete:
      break;
  }
  return "MPI is GPU-aware";
}

}  // namespace twinmem::mpi::detail
