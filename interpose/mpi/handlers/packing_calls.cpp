#include "mpi/handlers/packing_calls.hpp"

#include "mpi/handlers/staged_call.hpp"

namespace twinmem::interpose {

bool try_pack_on_device(const Arguments& arguments, const CallBuffers& buffers,
                        const BufferLocations& locations) {
  using mpi::detail::Datatype;
  using mpi::detail::TypedBuffer;
  if (!arguments.has(Parameter::PackedBuf) || arguments.has(Parameter::DataRep)) return false;
  const auto on_the_device = [&](const BufferLocation& location) {
    return location.any_on_device && !location.any_elsewhere && location.device == locations[0].device;
  };
  if (!on_the_device(locations[0]) || !on_the_device(locations[1])) return false;
  const BufferArgument& typed = buffers.all()[0];
  const BufferArgument& packed = buffers.all()[1];
  const std::shared_ptr<const Datatype> type = Datatype::of(typed.type);
  const std::size_t bytes = type->bytes_of(static_cast<std::size_t>(typed.count));
  if (bytes != static_cast<std::size_t>(packed.count)) return false;

  const std::string_view call = arguments.function().name();
  Runtime& runtime = staging_runtime();
  require_staging_is_possible(runtime, call, locations[0].device);
  const TypedBuffer packed_bytes = {packed.address, Datatype::of(MPI_BYTE), bytes};
  const mpi::detail::MessageMemory memory = memory_of(runtime, call, packed_bytes, packed.is_written);
  std::optional<mpi::detail::ScopedAccess> access;
  if (is_tracked_by(runtime, memory))
    access.emplace(call, memory.operands.front(), access_to(packed_bytes, memory, packed.is_written),
                   mpi::detail::StreamRef());
  Transfer transfer(runtime, packed.is_written ? Packing::Pack : Packing::Unpack);
  transfer.add(call, {typed.address, type, bytes}, {packed_bytes.lowest(), Space::Device});
  transfer.run();
  if (access) access->commit();

  if (arguments.function().has_large_counts()) {
    *arguments.get<MPI_Count*>(Parameter::Position) += packed.count;
  } else {
    *arguments.get<int*>(Parameter::Position) += static_cast<int>(packed.count);
  }
  return true;
}

}  // namespace twinmem::interpose
