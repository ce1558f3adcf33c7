#include "cuda/cuda_backend.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <twinmem/error.hpp>

#include "base/settings.hpp"
#include "cuda/calls.hpp"
#include "cuda/parts.hpp"

namespace twinmem::detail {
namespace {

using cuda::submit;
using cuda::succeeds;

std::unique_ptr<Backend> assemble_cuda_backend(int devices, int threads) {
  BackendTraits traits = {
      .name = "cuda", .platform = Platform::Cuda, .device_count = devices, .survives_fork = false};
  for (int device = 0; device < devices; ++device)
    traits.uses_host_page_tables |=
        cuda::attribute(cudaDevAttrPageableMemoryAccessUsesHostPageTables, device);
  Backend::Parts parts;
  parts.devices = cuda::make_devices();
  parts.streams = cuda::make_streams();
  parts.events = cuda::make_events();
  parts.memory = cuda::make_memory(traits, threads);
  parts.launches = cuda::make_launches();
  parts.graphs = cuda::make_graphs();
  parts.profiler = cuda::make_profiler();
  parts.communication = cuda::make_communication(*parts.memory);
  cuda::set_device_count(devices);
  cuda::watch_for_exit();
  return std::make_unique<Backend>(traits, std::move(parts));
}

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(const Config& config, std::string_view& missing) {
  int devices = 0;
  const cudaError_t status = submit("cudaGetDeviceCount", [&] { return cudaGetDeviceCount(&devices); },
                                    {cudaErrorNoDevice, cudaErrorInsufficientDriver, cudaErrorStubLibrary});
  if (status == cudaSuccess && devices > 0) {
    return assemble_cuda_backend(std::min(devices, max_devices), copy_threads(config));
  }
  // One status covers both a missing driver and one that is too old, and only the first may pass quietly.
  int driver = 0;
  succeeds([&] { return cudaDriverGetVersion(&driver); });
  if (status == cudaErrorInsufficientDriver && driver != 0) {
    throw Error(
        fmt::format("twinmem: the NVIDIA driver supports CUDA {}.{}, but twinmem was built with CUDA {}; "
                    "update it, rebuild, or set TWINMEM_BACKEND=cpu",
                    driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000));
  }
  missing = status == cudaErrorNoDevice || status == cudaSuccess ? "CUDA device" : "NVIDIA driver";
  return nullptr;
}

}  // namespace twinmem::detail
