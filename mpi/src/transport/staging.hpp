#pragma once

#include <cstddef>

#include "services/access.hpp"
#include "services/scratch.hpp"
#include "transport/milestone.hpp"

namespace twinmem::mpi::detail {

/// Pinned memory that stands in for device memory, since any MPI can use it. Plans' kernels pack straight
/// into it, and single messages copy through it.
class Staging {
 public:
  /// Makes it at least that large, without keeping its contents. `last_use` is waited for only if it must
  /// grow.
  std::byte* reserve(std::size_t bytes, int device, Milestone& last_use);
  std::byte* data() const { return memory_.data(); }

  /// Copies from the device after earlier work on the stream, and waits. With no stream it follows all device
  /// work.
  void download(const Operand& from, std::size_t bytes, const StreamRef& stream);
  /// Copies to the device on the stream, or at once if there is none, and gives up its memory.
  void upload(const Operand& to, std::size_t bytes, const StreamRef& stream);

  void release_idle() noexcept { memory_.release_idle(); }
  /// For when MPI may still use it at any time.
  void abandon() noexcept { memory_.abandon(); }

 private:
  ScratchMemory memory_;
};

}  // namespace twinmem::mpi::detail
