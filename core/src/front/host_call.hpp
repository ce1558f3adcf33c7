#pragma once

#include <functional>

#include "front/runtime.hpp"

namespace twinmem::detail {

/// Returns the work as a stream may run it. Check mode then lets the work touch any block, and whatever the
/// work throws is kept for the next wait for `stream`.
std::function<void()> as_host_function(Runtime& runtime, std::function<void()> work, StreamId stream);

/// Holds a host function that streams may run any number of times, captured or not. It must outlive every
/// run.
class TWINMEM_EXPORT HostCall {
 public:
  explicit HostCall(std::function<void()> work);
  HostCall(const HostCall&) = delete;
  HostCall& operator=(const HostCall&) = delete;
  ~HostCall() { --running()->streams.pending_host_work(); }

  void submit(NativeStream stream) const { runtime().backend->streams().enqueue_by_reference(stream, work_); }

 private:
  std::function<void()> work_;
};

/// Puts a host function on a captured stream. The `Graph` that is being made keeps the function alive.
void enqueue_in_graph(Recording& recording, NativeStream stream, std::function<void()> work);

}  // namespace twinmem::detail
