// Implements the functions that CuPy and PyTorch call for device memory. Neither library reports every stream
// that has used an array, so memory is released with no stream. An allocation needs its stream only in case
// that stream is being captured.
#include <exception>
#include <string_view>

#include "common.hpp"
#include "front/private_api.hpp"

namespace twinmem::python {
namespace {

void* allocate_on(int device, std::size_t bytes, std::string_view label, Stream stream) {
  // Both libraries' own allocators align to 512 bytes.
  constexpr std::size_t alignment = 512;
  return detail::runtime().blocks.allocate_for_library(
      bytes, {.kind = AllocKind::Device, .label = label, .alignment = alignment, .device = device},
      stream.native());
}

/// CuPy's allocator functions take no stream, so Python stores CuPy's current stream here before each call.
CUstream_st*& next_cupy_stream() {
  thread_local CUstream_st* stream = nullptr;
  return stream;
}

std::exception_ptr& last_failure() {
  thread_local std::exception_ptr failure;
  return failure;
}

/// CuPy cannot catch an exception and does not check the result, so a failure is stored for
/// `raise_last_failure`.
void* allocate_for_cupy(void* /*context*/, std::size_t bytes, int device) noexcept {
  try {
    return allocate_on(device, bytes, "CuPy", std::exchange(next_cupy_stream(), nullptr));
  } catch (...) {
    last_failure() = std::current_exception();
    return nullptr;
  }
}

void release_for_cupy(void* /*context*/, void* ptr, int /*device*/) noexcept {
  MemoryManager::instance().release(ptr);
}

void record_stream_for_torch(void* ptr, CUstream_st* stream) noexcept {
  detail::runtime().blocks.capture_allocator().note_use_on_other_stream(ptr, stream);
}

}  // namespace

void bind_allocators(nb::module_& module) {
  module.attr("allocate_for_cupy") = address_of(&allocate_for_cupy);
  module.attr("release_for_cupy") = address_of(&release_for_cupy);
  module.attr("record_stream_for_torch") = address_of(&record_stream_for_torch);
  module.def(
      "set_next_cupy_stream",
      [](std::uintptr_t stream) {
        next_cupy_stream() = reinterpret_cast<CUstream_st*>(stream);  // NOLINT(performance-no-int-to-ptr)
      },
      nb::arg("stream"));
  module.def("raise_last_failure", [] {
    if (last_failure()) std::rethrow_exception(std::exchange(last_failure(), nullptr));
  });
  module.def("expect_releases_with_no_stream",
             [] { detail::runtime().pools.expect_releases_with_no_stream(); });
}

}  // namespace twinmem::python

// PyTorch finds these two functions by name, and turns what they throw into a Python exception.
extern "C" TWINMEM_EXPORT void* twinmem_allocate_for_torch(std::size_t bytes, int device,
                                                           CUstream_st* stream) {
  return twinmem::python::allocate_on(device, bytes, "PyTorch", stream);
}

extern "C" TWINMEM_EXPORT void twinmem_release_for_torch(void* ptr, std::size_t /*bytes*/, int /*device*/,
                                                         CUstream_st* /*stream*/) {
  twinmem::MemoryManager::instance().release(ptr);
}
