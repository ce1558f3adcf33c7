#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "base/locks.hpp"
#include "cuda/calls.hpp"

namespace twinmem::detail::cuda {

/// Waits for all of a device's work, or marks it, without spoiling anyone's capture. Thread-safe.
///
/// CUDA's calls for both spoil every capture on the device, in any mode and on any thread, and CUDA does not
/// say whether there is one. But each capture makes a graph, and graphs are numbered in order. So those calls
/// are used only while the process has made no graph. From then on nothing is marked, and a wait frees a
/// small allocation, which waits too and spoils nothing, but holds up other threads' calls meanwhile.
class DeviceWaits {
 public:
  void wait(int device);
  void wait_as_free_does(int device);
  /// False if it cannot.
  bool record(cudaEvent_t event, int device);
  /// Call it before beginning one.
  void expect_captures();

 private:
  bool no_graph_so_far();
  template <class Call>
  bool unless_graphs_exist(const Call& call);
  bool wait_by_freeing(int device);

  struct Freeing {
    std::once_flag tried;
    bool waits = false;
  };

  std::atomic<bool> graphs_seen_ = false;
  std::atomic<int> plain_calls_ = 0;
  Mutex<LockRank::Driver> mutex_;
  unsigned long long own_graphs_ = 0;  // made only to read their numbers
  int file_ = -1;                      // that they are printed to
  std::array<Freeing, max_devices> freeing_;
};

}  // namespace twinmem::detail::cuda
