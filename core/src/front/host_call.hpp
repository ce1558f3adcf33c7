#pragma once

#include <functional>

#include "base/warnings.hpp"
#include "front/runtime.hpp"

namespace twinmem::detail {

/// Host work that streams run any number of times, captured or not. It outlives every run.
class HostCall {
 public:
  explicit HostCall(std::function<void()> work) : work_(guarded(runtime(), std::move(work))) {
    ++runtime().streams.pending_host_work();
  }
  HostCall(const HostCall&) = delete;
  HostCall& operator=(const HostCall&) = delete;
  ~HostCall() { --running()->streams.pending_host_work(); }

  void submit(NativeStream stream) const { runtime().backend->call(stream, work_); }

  /// The work as a stream may run it: it throws nothing, and check mode lets it touch any block.
  static std::function<void()> guarded(Runtime& runtime, std::function<void()> work) {
    return [&runtime, work = std::move(work)] {
      or_warn("work given to enqueue threw, and nobody can catch it",
              [&] { runtime.diagnostics.run_permitted(work); });
    };
  }

 private:
  std::function<void()> work_;
};

/// Puts host work on a captured stream, for the graph that is being recorded to keep.
void enqueue_in_graph(Recording& recording, NativeStream stream, std::function<void()> work);

}  // namespace twinmem::detail
