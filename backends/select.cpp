// This is the only file that knows all backends.
#include <fmt/core.h>

#include <twinmem/error.hpp>

#include "backend/backend.hpp"
#include "cpu/cpu_backend.hpp"
#include "sim/sim_backend.hpp"

#ifdef TWINMEM_HAS_CUDA
#include "cuda/cuda_backend.hpp"
#endif

namespace twinmem::detail {

std::unique_ptr<Backend> make_backend(const Config& config) {
  if (config.backend == BackendKind::Cpu) return make_cpu_backend();
  if (config.backend == BackendKind::Sim) return make_sim_backend(config);
  std::string_view missing = "CUDA in this twinmem, which was built without the CUDA toolkit";
#ifdef TWINMEM_HAS_CUDA
  if (auto backend = make_cuda_backend(config, missing)) return backend;
#endif
  if (config.backend == BackendKind::Cuda) {
    throw Error(fmt::format(
        "twinmem: the cuda backend was asked for, but there is no {}; TWINMEM_BACKEND=sim runs without one",
        missing));
  }
  return make_cpu_backend(missing);
}

}  // namespace twinmem::detail
