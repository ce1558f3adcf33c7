#include "memory_handles.hpp"

using twinmem::detail::catch_as_status;

twinmem_status twinmem_make_present(const void* ptr, twinmem_directives directives) {
  return catch_as_status([&] {
    twinmem::make_present(ptr, twinmem::detail::directives_from(twinmem::detail::from_c(directives)));
  });
}

twinmem_status twinmem_openacc_stream(int queue, twinmem_stream* stream) {
  return catch_as_status(
      [&] { twinmem::detail::not_null(stream, "stream") = twinmem::openacc_stream(queue).native(); });
}
