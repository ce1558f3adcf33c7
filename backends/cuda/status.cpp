#include "cuda/status.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include <twinmem/error.hpp>

namespace twinmem::detail::cuda {

void watch_for_exit() {
  if (!exiting() && std::atexit([] { exit_begun = true; }) != 0) throw std::bad_alloc();
}

cudaError_t failed(std::string_view name, cudaError_t status, std::initializer_list<cudaError_t> expected) {
  // The failure has just replaced whatever the slot held, so clearing it hides nothing of the user's.
  if (status != cudaErrorNotReady) static_cast<void>(cudaGetLastError());
  if (std::ranges::find(expected, status) != expected.end()) return status;
  throw Error(
      fmt::format("twinmem: {} failed: {} ({})", name, cudaGetErrorString(status), cudaGetErrorName(status)));
}

}  // namespace twinmem::detail::cuda
