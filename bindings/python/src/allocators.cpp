// The functions that CuPy and PyTorch call for device memory. Neither says every stream that has used an
// array, so memory is released with none: the device orders its reuse, and the host does not wait.
#include <exception>
#include <string_view>

#include "common.hpp"
#include "services/blocks.hpp"

namespace twinmem::python {
namespace {

void* allocate_on(int device, std::size_t bytes, std::string_view label) {
  // Both libraries' own allocators align to this.
  constexpr std::size_t alignment = 512;
  return MemoryManager::instance().allocate<std::byte>(
      bytes, {.kind = AllocKind::Device, .label = label, .alignment = alignment, .device = device}, {});
}

std::exception_ptr& last_failure() {
  thread_local std::exception_ptr failure;
  return failure;
}

/// CuPy can take no exception, and does not look at the result.
void* allocate_for_cupy(void* /*context*/, std::size_t bytes, int device) noexcept {
  try {
    return allocate_on(device, bytes, "CuPy");
  } catch (...) {
    last_failure() = std::current_exception();
    return nullptr;
  }
}

void release_for_cupy(void* /*context*/, void* ptr, int /*device*/) noexcept {
  MemoryManager::instance().release(ptr);
}

}  // namespace

void bind_allocators(nb::module_& module) {
  module.attr("allocate_for_cupy") = number_of(&allocate_for_cupy);
  module.attr("release_for_cupy") = number_of(&release_for_cupy);
  module.def("raise_last_failure", [] {
    if (last_failure()) std::rethrow_exception(std::exchange(last_failure(), nullptr));
  });
  module.def("expect_streamless_releases", &detail::services::expect_streamless_releases);
}

}  // namespace twinmem::python

// PyTorch finds these by name, and makes a Python exception of what they throw.
extern "C" TWINMEM_EXPORT void* twinmem_allocate_for_torch(std::size_t bytes, int device,
                                                           CUstream_st* /*stream*/) {
  return twinmem::python::allocate_on(device, bytes, "PyTorch");
}

extern "C" TWINMEM_EXPORT void twinmem_release_for_torch(void* ptr, std::size_t /*bytes*/, int /*device*/,
                                                         CUstream_st* /*stream*/) {
  twinmem::MemoryManager::instance().release(ptr);
}
