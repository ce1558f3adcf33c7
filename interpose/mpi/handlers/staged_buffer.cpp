#include "mpi/handlers/staged_buffer.hpp"

#include <algorithm>
#include <climits>

namespace twinmem::interpose {

using mpi::detail::at_displacement;
using mpi::detail::Datatype;
using mpi::detail::TypedBuffer;

StagedBuffer::StagedBuffer(Runtime& runtime, Arguments& arguments, const BufferArgument& buffer,
                           std::span<const int> peers, Space space, int device)
    : call_(arguments.function().name()) {
  const std::size_t packed_bytes = lay_out_parts(buffer, peers);
  if (arguments.function().is_reduction() && !segments_.empty()) {
    Segment& whole = segments_.front();
    keeps_gaps_ = !whole.buffer.is_contiguous();
    // A user-defined operation may copy the padding around a struct, and may rely on the struct's alignment.
    constexpr std::size_t margin = 4096;
    whole.offset = margin + (detail::address_of(whole.buffer.lowest()) % margin);
    memory_ = {runtime, keeps_gaps_ ? Space::Pageable : Space::Pinned,
               whole.offset + whole.buffer.bounds().size() + margin, device};
    address_ =
        at_displacement(detail::address_of(memory_.data() + whole.offset), -whole.buffer.bounds().lower);
  } else {
    // A GPU-aware MPI takes longer to start a copy on the device than to send a small message from the host.
    constexpr std::size_t largest_small_message = 32 * detail::kib;
    memory_ = {runtime, packed_bytes <= largest_small_message ? Space::Pinned : space, packed_bytes, device};
    address_ = at_displacement(detail::address_of(memory_.data()), -buffer.position);
    replace_types_and_displacements(arguments, buffer);
  }
  arguments.set(buffer.parameters->address, address_);
  // The tables are uploaded now, so that a lack of device memory is an error before a message has arrived.
  for (const Segment& segment : segments_) {
    if (!segment.buffer.is_contiguous()) segment.buffer.type->table_on(runtime, device);
  }
}

std::size_t StagedBuffer::lay_out_parts(const BufferArgument& buffer, std::span<const int> peers) {
  std::size_t offset = 0;
  for (std::size_t i = 0; i < buffer.parts; ++i) {
    const BufferPart part = buffer.part(i);
    if (buffer.types != nullptr || i == 0) {
      const bool has_type = part.count != 0 || buffer.types == nullptr;
      types_.push_back(has_type ? Datatype::of(part.type) : nullptr);
    }
    // A kernel moves wider words if each part of a `w` form is aligned.
    if (buffer.types != nullptr) offset = detail::round_up(offset, 16);
    if (buffer.displacements) displacements_.push_back(static_cast<MPI_Aint>(offset));
    if (part.count == 0) continue;
    const std::shared_ptr<const Datatype>& type = types_.back();
    const TypedBuffer typed = {part.address, type, type->bytes_of(static_cast<std::size_t>(part.count))};
    const bool is_own = buffer.own_part == i;
    const std::size_t written =
        buffer.written_count ? type->bytes_of(static_cast<std::size_t>(*buffer.written_count)) : typed.bytes;
    if (typed.bytes != 0 && (peers.empty() || peers[i] != MPI_PROC_NULL))
      add_segment({typed, offset, buffer.is_read || is_own, buffer.is_written && !is_own ? written : 0});
    offset += typed.bytes;
  }
  return offset;
}

/// Extends the last segment instead, if this one follows it both in the buffer and in the copy.
void StagedBuffer::add_segment(const Segment& segment) {
  if (!segments_.empty()) {
    Segment& last = segments_.back();
    const Datatype& type = *last.buffer.type;
    const auto length = static_cast<std::int64_t>(last.buffer.bytes / type.size()) * type.extent();
    if (&type == segment.buffer.type.get() && last.offset + last.buffer.bytes == segment.offset &&
        last.buffer.address + static_cast<std::uintptr_t>(length) == segment.buffer.address &&
        last.is_read == segment.is_read && (last.written_bytes == 0) == (segment.written_bytes == 0)) {
      last.buffer.bytes += segment.buffer.bytes;
      last.written_bytes += segment.written_bytes;
      return;
    }
  }
  segments_.push_back(segment);
}

void StagedBuffer::replace_types_and_displacements(Arguments& arguments, const BufferArgument& buffer) {
  const BufferParameters& parameters = *buffer.parameters;
  const bool is_narrow = buffer.displacements && !buffer.displacements.is_wide();
  if (buffer.types == nullptr) {
    if (types_.front()->size() == 0) return;
    if (arguments.has(parameters.type)) arguments.set(parameters.type, types_.front()->packed_type());
    for (MPI_Aint& displacement : displacements_)
      displacement /= static_cast<MPI_Aint>(types_.front()->size());
  } else {
    for (std::size_t i = 0; i < buffer.parts; ++i) {
      const bool is_empty = !types_[i] || types_[i]->size() == 0;
      MPI_Datatype& type = packed_types_.emplace_back(is_empty ? buffer.types[i] : types_[i]->packed_type());
      if (!is_narrow || displacements_[i] <= INT_MAX) continue;
      // The datatype holds a displacement that an `int` cannot.
      const MPI_Aint displacement = std::exchange(displacements_[i], 0);
      if (is_empty) continue;
      const auto size = static_cast<MPI_Aint>(types_[i]->size());
      type = displaced_types_.emplace_back(committed(mpi::detail::placed_at(type, displacement, size))).get();
    }
    arguments.set(parameters.types, packed_types_.data());
  }
  if (!buffer.displacements) return;
  if (!is_narrow) return arguments.set(parameters.displacements, displacements_.data());
  for (std::size_t i = 0; i < buffer.parts; ++i) {
    const MPI_Aint displacement = buffer.counts[i] == 0 ? 0 : displacements_[i];
    if (displacement > INT_MAX)
      throw Error("the parts of a buffer have more elements in all than an int can count");
    int_displacements_.push_back(static_cast<int>(displacement));
  }
  arguments.set(parameters.displacements, int_displacements_.data());
}

mpi::detail::StagedCopy StagedBuffer::copy_of(const Segment& segment) const {
  return {memory_.data() + segment.offset, memory_.space(), keeps_gaps_};
}

void StagedBuffer::add_packing(Transfer& transfer) const {
  for (const Segment& segment : segments_) {
    if (segment.is_read) transfer.add(call_, segment.buffer, copy_of(segment));
  }
}

void StagedBuffer::add_unpacking(Transfer& transfer, std::size_t bytes) const {
  for (const Segment& segment : segments_) {
    const TypedBuffer written = segment.buffer.first_bytes(std::min(bytes, segment.written_bytes));
    if (written.bytes == 0) continue;
    mpi::detail::StagedCopy copy = copy_of(segment);
    // With a negative extent, fewer elements have a higher lowest byte.
    if (keeps_gaps_) copy.data += written.bounds().lower - segment.buffer.bounds().lower;
    transfer.add(call_, written, copy);
  }
}

}  // namespace twinmem::interpose
