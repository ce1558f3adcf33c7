#include "api/staging.hpp"

#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

void Staging::download(const Operand& from, std::size_t bytes, const StreamRef& stream) {
  if (!stream || from.in_system_memory()) runtime().streams.wait_for_results(stream);
  {
    const ScopedAccess reading("isend", from, Access::Read, stream);
    runtime().copier.copy({Side::Host, HostMemory::Pinned, from.device}, Copy{data(), from.data, bytes},
                          stream);
  }
  if (stream) runtime().streams.wait_for_results(stream);
}

void Staging::upload(const Operand& to, std::size_t bytes, const StreamRef& stream) {
  if (!stream) runtime().streams.wait_for_results(stream);
  const Operand written = to.first_bytes(bytes);
  const ScopedAccess writing("irecv", written, Access::Write, stream);
  runtime().copier.copy({Side::Device, HostMemory::Pinned, to.device}, Copy{to.data, data(), bytes}, stream);
  writing.commit();
  if (stream) {
    memory_.release_after(stream);
  } else {
    memory_.release_idle();
  }
}

}  // namespace twinmem::mpi::detail
