#include "cuda/status.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>

#include <twinmem/error.hpp>

#include "backend/backend_traits.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail::cuda {

void watch_for_exit() {
  if (!is_unloading() && std::atexit([] { exit_begun = true; }) != 0) throw std::bad_alloc();
}

void watch_for_exit_after_context(int device) {
  static constinit std::array<std::once_flag, max_devices> watched;
  std::call_once(watched.at(static_cast<std::size_t>(device)), watch_for_exit);
}

bool warn_if_unloading() {
  if (is_unloading()) warn("the process is exiting and CUDA has shut down, so device work was left undone");
  return is_unloading();
}

cudaError_t failed(std::string_view name, cudaError_t status, std::initializer_list<cudaError_t> expected) {
  // The failure has just replaced whatever the slot held, so clearing it hides nothing of the user's.
  if (status != cudaErrorNotReady) static_cast<void>(cudaGetLastError());
  if (std::ranges::find(expected, status) != expected.end()) return status;
  throw Error(
      fmt::format("twinmem: {} failed: {} ({})", name, cudaGetErrorString(status), cudaGetErrorName(status)));
}

}  // namespace twinmem::detail::cuda
