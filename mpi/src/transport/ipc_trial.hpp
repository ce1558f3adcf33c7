// Two ranks try to read each other's device memory before they rely on it.
#pragma once

#include <cstdint>
#include <vector>

#include "comm/calls.hpp"
#include "comm/deferred_release.hpp"
#include "services/sharing.hpp"

namespace twinmem::mpi::detail {

/// Names a shared device buffer that starts with a known number.
struct TrialBuffer {
  SharedHandle handle = {};
  std::uint64_t token = 0;  ///< is that number, or zero if the process cannot share memory
};

/// Returns this process's buffer on that device. The buffer is never freed, so a peer may open it at any
/// time.
TrialBuffer trial_buffer(int device);

/// Reads peers' trial buffers. Unmapping them may wait for the device, so the reader is released later.
class TrialReader final : public DeferredRelease {
 public:
  bool can_read(const TrialBuffer& theirs, int device);
  bool try_release(const ReleaseLimits& limits) noexcept override {
    return mappings_.empty() || limits.may_wait_for_device;
  }

 private:
  std::vector<PeerMapping> mappings_;
};

}  // namespace twinmem::mpi::detail
