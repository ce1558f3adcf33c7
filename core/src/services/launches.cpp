#include "services/launches.hpp"

#include "front/runtime.hpp"

namespace twinmem::detail::services {

void launch_copies(const BoxTable& table, std::span<void* const> bases, const StreamRef& stream) {
  runtime().backend->communication().copy_boxes(table, bases, stream.native);
}

void launch_reduction(const Reduction& reduction, std::size_t values, std::span<void* const> bases,
                      const StreamRef& stream) {
  runtime().backend->communication().reduce(reduction, values, bases, stream.native);
}

void run_partition(const Partition& partition, const StreamRef& stream) {
  if (!stream) return run_partition_on_host(partition);
  runtime().backend->communication().run_partition(partition, stream.native);
}

void copy_across(const Crossing& crossing, const StreamRef& stream) {
  const HostMemory host = crossing.host_is_pinned ? HostMemory::Pinned : HostMemory::Pageable;
  runtime().copier.copy({crossing.towards, host, crossing.device}, {&crossing.copy, 1}, stream);
}

}  // namespace twinmem::detail::services
