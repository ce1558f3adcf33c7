#include <twinmem/device.hpp>
#include <twinmem/mpi/messages.hpp>

#include "comm/collective.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi {

int select_device(MPI_Comm comm) {
  constexpr std::string_view operation = "select_device";
  detail::require_communicator(comm, operation);
  const auto ranks = detail::OwnedCommunicator::duplicate(comm, operation);
  MPI_Comm node = MPI_COMM_NULL;
  detail::check(MPI_Comm_split_type(ranks->get().handle, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node),
                "MPI_Comm_split_type");
  int device = 0;
  MPI_Comm_rank(node, &device);
  MPI_Comm_free(&node);
  detail::Collective(*ranks, operation).run([&](detail::Collective& /*collective*/) {
    device %= device_count();
    set_device(device);
  });
  detail::runtime().backend->devices().set_default(device);
  return device;
}

}  // namespace twinmem::mpi
