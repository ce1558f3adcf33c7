#include "memory_objects.hpp"

using twinmem::detail::for_c;

twinmem_status twinmem_make_present(const void* ptr, twinmem_directives directives) {
  return for_c([&] { twinmem::make_present(ptr, twinmem::detail::directives_from(directives)); });
}

twinmem_status twinmem_openacc_stream(int queue, twinmem_stream* stream) {
  return for_c(
      [&] { twinmem::detail::required(stream, "stream") = twinmem::openacc_stream(queue).native(); });
}
