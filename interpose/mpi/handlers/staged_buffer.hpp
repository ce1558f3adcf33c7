#pragma once

#include <algorithm>
#include <vector>

#include "mpi/handlers/buffers.hpp"
#include "staging/staging_memory.hpp"
#include "staging/transfer.hpp"

namespace twinmem::interpose {

using mpi::detail::Packing;
using mpi::detail::Runtime;
using mpi::detail::Space;
using mpi::detail::Transfer;

/// Owns the copy that MPI is given in place of one device buffer, and the arrays that describe that copy.
///
/// The copy is packed, and has the same counts and the same type signatures as the buffer, so a peer cannot
/// tell the two apart. A reduction's copy keeps the buffer's layout instead, because its operation needs
/// that.
class StagedBuffer {
 public:
  /// Allocates the copy, and puts it in `arguments` in place of `buffer`. `peers` is empty unless the
  /// buffer's parts are for neighbours, some of which may be `MPI_PROC_NULL`.
  StagedBuffer(Runtime& runtime, Arguments& arguments, const BufferArgument& buffer,
               std::span<const int> peers, Space space, int device);

  /// Returns the address that MPI was given.
  void* address() const { return address_; }
  std::size_t pinned_bytes() const { return memory_.space() == Space::Pinned ? memory_.bytes() : 0; }
  bool is_read() const { return std::ranges::any_of(segments_, &Segment::is_read); }
  bool is_written() const {
    return std::ranges::any_of(segments_, [](const Segment& segment) { return segment.written_bytes != 0; });
  }

  /// Adds to `transfer` the copies that come before the call.
  void add_packing(Transfer& transfer) const;
  /// Adds to `transfer` the copies that come after the call, which has written at most `bytes` of a part.
  void add_unpacking(Transfer& transfer, std::size_t bytes) const;
  void abandon() noexcept { memory_.abandon(); }

 private:
  /// Describes one or more consecutive parts of the buffer.
  struct Segment {
    mpi::detail::TypedBuffer buffer;
    std::size_t offset;  ///< Its copy starts this far into `memory_`.
    bool is_read;
    std::size_t written_bytes;
  };

  /// Returns the size of the copy.
  std::size_t lay_out_parts(const BufferArgument& buffer, std::span<const int> peers);
  void add_segment(const Segment& segment);
  void replace_types_and_displacements(Arguments& arguments, const BufferArgument& buffer);
  mpi::detail::StagedCopy copy_of(const Segment& segment) const;

  std::string_view call_;
  std::vector<Segment> segments_;
  bool keeps_gaps_ = false;
  mpi::detail::StagingMemory memory_;
  std::byte* address_ = nullptr;

  // MPI reads these arrays, and the packed types, until the request completes or is freed.
  std::vector<std::shared_ptr<const mpi::detail::Datatype>> types_;
  std::vector<MPI_Aint> displacements_;
  std::vector<int> int_displacements_;
  std::vector<MPI_Datatype> packed_types_;
  std::vector<mpi::detail::OwnedType> displaced_types_;
};

}  // namespace twinmem::interpose
