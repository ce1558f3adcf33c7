#pragma once

#include <cstddef>

#include "comm/calls.hpp"
#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

/// Holds the pinned memory through which `isend` and `irecv` pass device data, so that any MPI can send it.
class Staging {
 public:
  void allocate(std::size_t bytes, int device) { memory_ = runtime().scratch.pinned(bytes, device); }
  std::byte* data() const { return memory_.data(); }

  /// Copies from the device after earlier work on the stream, and waits. With no stream it follows all device
  /// work.
  void download(const Operand& from, std::size_t bytes, const StreamRef& stream);
  /// Copies to the device on the stream, or at once if there is none, and releases the pinned memory.
  void upload(const Operand& to, std::size_t bytes, const StreamRef& stream);

  void release_idle() noexcept { memory_.release_idle(); }
  /// Gives up the memory for good, since MPI may still use it at any time.
  void abandon() noexcept { memory_.abandon(); }

 private:
  ScratchMemory memory_;
};

}  // namespace twinmem::mpi::detail
