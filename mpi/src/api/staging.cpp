#include "api/staging.hpp"

#include "front/scoped_access.hpp"
#include "services/failures.hpp"
#include "services/launches.hpp"

namespace twinmem::mpi::detail {

void Staging::download(const Operand& from, std::size_t bytes, const StreamRef& stream) {
  if (!stream || from.in_system_memory()) wait_for_results(stream);
  {
    const ScopedAccess reading("isend", from, Access::Read, stream);
    copy_across({Side::Host, from.device, {data(), from.data, bytes}, true}, stream);
  }
  if (stream) wait_for_results(stream);
}

void Staging::upload(const Operand& to, std::size_t bytes, const StreamRef& stream) {
  if (!stream) wait_for_results(stream);
  const Operand written = to.first_bytes(bytes);
  const ScopedAccess writing("irecv", written, Access::Write, stream);
  copy_across({Side::Device, to.device, {to.data, data(), bytes}, true}, stream);
  writing.commit();
  if (stream) {
    memory_.release_after(stream);
  } else {
    memory_.release_idle();
  }
}

}  // namespace twinmem::mpi::detail
