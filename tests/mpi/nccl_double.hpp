// What a test can do to the double of NCCL, and learn from it. All of it is for one rank.
#pragma once

#include <atomic>

namespace twinmem::test {

struct NcclDouble {
  std::atomic<bool> start_fails = false;  ///< and leaves a live handle, as the real one does
  std::atomic<bool> start_hangs = false;  ///< no other rank hears of this one
  std::atomic<bool> loses_messages = false;
  std::atomic<int> small_message_delay_ms = 0;  ///< of a transfer whose messages are under 512 KiB
  std::atomic<int> large_message_delay_ms = 0;

  std::atomic<int> starts = 0;
  std::atomic<int> live_handles = 0;
  std::atomic<int> sends = 0;
};

extern "C" [[gnu::visibility("default")]] NcclDouble* nccl_double_state();

}  // namespace twinmem::test
