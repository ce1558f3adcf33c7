// Lets two ranks try reading each other's device memory before they rely on it.
#pragma once

#include <cstdint>

#include "comm/calls.hpp"
#include "services/sharing.hpp"

namespace twinmem::mpi::detail {

/// A shared buffer with a known word at its start.
struct TrialBuffer {
  SharedHandle handle = {};
  std::uint64_t token = 0;  ///< that word; zero if the process cannot share memory
};

/// This process's, for a device. Its memory is never freed, so a peer may open it at any time.
TrialBuffer trial_buffer(int device);
bool can_read(const TrialBuffer& theirs, int device);

}  // namespace twinmem::mpi::detail
