#pragma once

#include <cstddef>
#include <optional>

#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

/// Owns the pooled memory that MPI is given in place of a device buffer.
///
/// MPI needs a whole message in one buffer, but that buffer need not be pinned. Pinned and device memory are
/// therefore limited, both for one buffer and for all together, and a buffer that would exceed a limit is
/// wholly pageable.
class StagingMemory {
 public:
  static constexpr std::size_t most_bytes_each = 64 * mib;
  static constexpr std::size_t most_bytes_in_all = 256 * mib;

  StagingMemory() = default;
  /// Allocates in `preferred` if the limits and the pools allow, and otherwise in the next of device, pinned
  /// and pageable memory. Throws `OutOfMemory` if there is no room in any.
  StagingMemory(Runtime& runtime, Space preferred, std::size_t bytes, int device);
  StagingMemory(StagingMemory&& other) noexcept = default;
  StagingMemory& operator=(StagingMemory&& other) noexcept;
  StagingMemory(const StagingMemory&) = delete;
  StagingMemory& operator=(const StagingMemory&) = delete;
  /// No work on any stream may still be using the memory.
  ~StagingMemory() { release_after({}); }

  std::byte* data() const { return memory_.data(); }
  std::size_t bytes() const { return memory_.bytes(); }
  Space space() const { return space_; }

  /// Releases the memory behind the work on `last_use`. With no stream, nothing may still be using it.
  void release_after(const StreamRef& last_use) noexcept;
  /// Gives up the memory for good, since MPI may still use it at any time.
  void abandon() noexcept;

 private:
  bool try_allocate(Runtime& runtime, Space space, std::size_t bytes, int device);
  void stop_counting() noexcept;

  ScratchMemory memory_;
  Space space_ = Space::Pageable;
};

}  // namespace twinmem::mpi::detail
