#include "mpi/handlers/buffers.hpp"

#include <algorithm>

#include "mpi/handlers/peers.hpp"

namespace twinmem::interpose {
namespace {

using enum Parameter;

constexpr BufferParameters send_buffer = {SendBuf, SendCount, SendType, SendCounts, SendDispls, SendTypes};
constexpr BufferParameters receive_buffer = {RecvBuf, RecvCount, RecvType, RecvCounts, RecvDispls, RecvTypes};
// These two have no parameters but their addresses.
constexpr BufferParameters packed_buffer = {PackedBuf, Other1, Other1, Other1, Other1, Other1};
constexpr BufferParameters compare_buffer = {CompareBuf, Other1, Other1, Other1, Other1, Other1};

/// Returns the size of `count` elements in the format of `MPI_Pack`, or of `MPI_Pack_external`.
MPI_Count packed_size(const Arguments& arguments, MPI_Count count, MPI_Datatype type) {
  MPI_Count element_bytes = 0;
  if (arguments.has(DataRep)) {
    MPI_Aint bytes = 0;
    MPI_Pack_external_size(arguments.get<const char*>(DataRep), 1, type, &bytes);
    element_bytes = bytes;
  } else {
    MPI_Type_size_x(type, &element_bytes);
  }
  MPI_Count bytes = 0;
  return __builtin_mul_overflow(count, element_bytes, &bytes) ? -1 : bytes;
}

}  // namespace

BufferPart BufferArgument::part(std::size_t index) const {
  BufferPart found = {address, counts ? counts[index] : count, types != nullptr ? types[index] : type};
  const MPI_Count displacement = displacements ? displacements[index] : static_cast<MPI_Count>(index) * count;
  MPI_Count lower = 0;
  MPI_Count extent = 1;  // The displacements of a `w` form are in bytes.
  if (types == nullptr && displacement != 0 && found.count > 0 && type != MPI_DATATYPE_NULL)
    MPI_Type_get_extent_x(type, &lower, &extent);
  found.address += static_cast<std::uintptr_t>(displacement) * static_cast<std::uintptr_t>(extent);
  return found;
}

// NOLINTNEXTLINE(*-member-init): `add` fills each buffer before it is read
CallBuffers::CallBuffers(const Arguments& arguments) : arguments_(arguments) {
  const FunctionInfo& call = arguments.function();
  if (arguments.is<MPI_Comm>(Comm, MPI_COMM_NULL)) return;
  if (call.is_reduction()) {
    add_for_reduction();
  } else if (call.is_collective()) {
    add_for_collective();
  } else if (arguments.has(PackedBuf)) {
    add_for_mpi_pack();
  } else if (call.operation() == Operation::OneSided) {
    add_for_one_sided();
  } else if (call.operation() == Operation::Attach) {
    add_bytes(receive_buffer, arguments.is<MPI_Aint>(WindowBytes, 0) ? 0 : 1);
  } else {
    add_for_message();
  }
  if (!is_valid_) size_ = 0;
}

BufferArgument& CallBuffers::add_bytes(const BufferParameters& parameters, MPI_Count bytes) {
  return buffers_.at(size_++) = {&parameters, arguments_.get<Word>(parameters.address), bytes, MPI_BYTE};
}

BufferArgument& CallBuffers::add(const BufferParameters& parameters, int parts) {
  BufferArgument& buffer = add_bytes(parameters, 1);
  buffer.parts = static_cast<std::size_t>(parts);
  (&parameters == &send_buffer ? buffer.is_read : buffer.is_written) = true;
  // A buffer that has no type parameter shares the type and the count of `RecvBuf`.
  const BufferParameters& described =
      arguments_.has(parameters.type) || arguments_.has(parameters.types) ? parameters : receive_buffer;
  if (arguments_.has(described.count)) buffer.count = arguments_.count(described.count);
  if (arguments_.has(described.type)) buffer.type = arguments_.get<MPI_Datatype>(described.type);
  if (!arguments_.has(described.displacements)) return buffer;

  const FunctionInfo& call = arguments_.function();
  const bool is_w = arguments_.has(described.types);
  buffer.counts = {arguments_.get<const void*>(described.counts), call.has_large_counts()};
  buffer.displacements = {
      arguments_.get<const void*>(described.displacements),
      call.has_large_counts() || (is_w && call.operation() == Operation::NeighborAlltoall)};
  if (is_w) buffer.types = arguments_.get<const MPI_Datatype*>(described.types);
  if (parts != 0 && (!buffer.counts || !buffer.displacements || (is_w && buffer.types == nullptr)))
    is_valid_ = false;
  return buffer;
}

void CallBuffers::add_for_message() {
  const Operation operation = arguments_.function().operation();
  const MPI_Message* const message =
      arguments_.has(Message) ? arguments_.get<const MPI_Message*>(Message) : nullptr;
  const bool receives =
      !arguments_.is(Source, MPI_PROC_NULL) && (message == nullptr || *message != MPI_MESSAGE_NO_PROC);
  if (arguments_.has(SendBuf) && !arguments_.is(Dest, MPI_PROC_NULL)) add(send_buffer);
  if (!arguments_.has(RecvBuf) || (!receives && operation != Operation::Replace)) return;
  BufferArgument& buffer = add(receive_buffer);
  buffer.is_written = receives;
  // The status of a file's read, or of `MPI_Isendrecv`, does not reliably say how much has arrived. The
  // staged copy therefore starts with the buffer's contents, and all of it is copied back.
  buffer.is_read = operation != Operation::PointToPoint || (arguments_.has(Dest) && arguments_.has(Request));
}

void CallBuffers::add_for_collective() {
  const Operation operation = arguments_.function().operation();
  auto* const in_place = static_cast<const void*>(MPI_IN_PLACE);
  if (operation == Operation::NeighborAllgather || operation == Operation::NeighborAlltoall) {
    const Degrees degrees = degrees_of(arguments_.get<MPI_Comm>(Comm));
    const bool sends_parts = operation == Operation::NeighborAlltoall;
    if (degrees.out != 0) add(send_buffer, sends_parts ? degrees.out : 1).is_for_neighbours = sends_parts;
    add(receive_buffer, degrees.in).is_for_neighbours = true;
    return;
  }
  const Role role = role_in(arguments_);
  if (operation == Operation::Bcast) {
    if (!role.has_root_side && !role.has_non_root_side) return;
    BufferArgument& buffer = add(receive_buffer);
    buffer.is_read = role.has_root_side;
    buffer.is_written = !role.has_root_side;
  } else if (operation == Operation::Scatter) {
    if (role.has_root_side) add(send_buffer, role.peers);
    if (role.has_non_root_side && !arguments_.is(RecvBuf, in_place)) add(receive_buffer);
  } else {
    const bool is_in_place = arguments_.is(SendBuf, in_place);
    if (role.has_non_root_side && !is_in_place)
      add(send_buffer, operation == Operation::Alltoall ? role.peers : 1);
    if (!role.has_root_side) return;
    BufferArgument& buffer = add(receive_buffer, role.peers);
    buffer.is_read = is_in_place && operation == Operation::Alltoall;
    if (is_in_place && !buffer.is_read) buffer.own_part = static_cast<std::size_t>(role.rank);
  }
}

void CallBuffers::add_for_reduction() {
  const Operation operation = arguments_.function().operation();
  if (operation == Operation::ReduceLocal) {
    add(send_buffer);
    add(receive_buffer).is_read = true;
    return;
  }
  // `MPI_Allreduce` needs no query of the communicator, which keeps a call on host buffers cheap.
  const Role role = operation == Operation::Allreduce ? Role() : role_in(arguments_);
  const bool is_in_place = arguments_.is(SendBuf, static_cast<const void*>(MPI_IN_PLACE));
  MPI_Count result_count = arguments_.has(RecvCount) ? arguments_.count(RecvCount) : 0;
  MPI_Count input_count = result_count;
  if (operation == Operation::ReduceScatter) {
    int ranks = 0;
    MPI_Comm_size(arguments_.get<MPI_Comm>(Comm), &ranks);
    input_count *= ranks;
    if (arguments_.has(RecvCounts)) {
      const Integers counts(arguments_.get<const void*>(RecvCounts),
                            arguments_.function().has_large_counts());
      if (!counts) return;
      result_count = counts[static_cast<std::size_t>(role.rank)];
      for (std::size_t rank = 0; rank < static_cast<std::size_t>(ranks); ++rank) input_count += counts[rank];
    }
  }
  if (role.has_non_root_side && !is_in_place) add(send_buffer).count = input_count;
  if (!role.has_root_side) return;
  BufferArgument& result = add(receive_buffer);
  result.count = is_in_place ? input_count : result_count;
  result.is_read = is_in_place;
  // Rank 0 of `MPI_Exscan` gets no result, but MPI may still use its buffer for intermediate values.
  result.written_count = operation == Operation::Exscan && role.rank == 0 ? 0 : result_count;
}

void CallBuffers::add_for_mpi_pack() {
  const bool packs = arguments_.function().operation() == Operation::Pack;
  BufferArgument& typed = add(packs ? send_buffer : receive_buffer);
  const Integers position(arguments_.get<const void*>(Position),
                          arguments_.function().has_large_counts() || arguments_.has(DataRep));
  is_valid_ = position && position[0] >= 0 && typed.type != MPI_DATATYPE_NULL;
  if (!is_valid_) return;
  const MPI_Count needed = packed_size(arguments_, typed.count, typed.type);
  const MPI_Count room = std::max<MPI_Count>(arguments_.count(PackedSize) - position[0], 0);
  BufferArgument& packed = add_bytes(packed_buffer, std::min(needed, room));
  packed.position = position[0];
  packed.address += static_cast<std::uintptr_t>(packed.position);
  packed.is_written = packs;
  // With too little room, MPI may fill only a part of the output and report no error.
  // `MPI_Pack_external_size` gives only an upper bound, so MPI may not fill that output either.
  packed.is_read = !packs || room < needed || arguments_.has(DataRep);
  typed.is_read = packs || room < needed;
}

void CallBuffers::add_for_one_sided() {
  if (arguments_.is(Dest, MPI_PROC_NULL)) return;
  if (arguments_.has(SendBuf) && !arguments_.is<MPI_Op>(Op, MPI_NO_OP)) add(send_buffer);
  if (arguments_.has(RecvBuf)) add(receive_buffer);
  if (arguments_.has(CompareBuf)) add_bytes(compare_buffer, 1);
}

}  // namespace twinmem::interpose
