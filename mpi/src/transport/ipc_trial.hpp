// Two ranks try to read each other's device memory before they rely on it.
#pragma once

#include <cstdint>

#include "comm/calls.hpp"
#include "transport/shared_buffers.hpp"

namespace twinmem::mpi::detail {

/// Names a shared device buffer that starts with a known number.
struct TrialBuffer {
  SharedHandle handle = {};
  std::uint64_t token = 0;  ///< is that number, or zero if the process cannot share memory
};

/// Returns this process's buffer on that device. The buffer is never freed, so a peer may open it at any
/// time.
TrialBuffer trial_buffer(int device);

/// Returns true if kernels on `device` can read a peer's buffer. The buffer stays mapped for later calls.
bool can_read(const TrialBuffer& theirs, int device);

/// Unmaps the peers' buffers. It may wait for the device.
void unmap_trial_buffers() noexcept;

}  // namespace twinmem::mpi::detail
