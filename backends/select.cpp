// The one file that knows all backends.
#include <twinmem/error.hpp>

#include "base/backend.hpp"
#include "cpu/cpu_backend.hpp"
#include "sim/sim_backend.hpp"

#ifdef TWINMEM_HAS_CUDA
#include "cuda/cuda_backend.hpp"
#endif

namespace twinmem::detail {

std::unique_ptr<Backend> make_backend(const Config& config) {
  if (config.backend == BackendKind::Cpu) return make_cpu_backend();
  if (config.backend == BackendKind::Sim) return make_sim_backend(config);
#ifdef TWINMEM_HAS_CUDA
  if (auto backend = make_cuda_backend(config)) return backend;
#else
  if (config.backend == BackendKind::Cuda) {
    throw Error(
        "twinmem: the cuda backend was asked for, but this twinmem was built without the CUDA toolkit");
  }
#endif
  return make_cpu_backend();
}

}  // namespace twinmem::detail
