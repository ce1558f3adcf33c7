#pragma once

#include <functional>

#include "base/warnings.hpp"
#include "front/runtime.hpp"

namespace twinmem::detail {

/// Host work that streams run any number of times, captured or not. It outlives every run.
class HostCall {
 public:
  explicit HostCall(std::function<void()> work) : work_(guarded(runtime(), std::move(work), any_stream)) {
    ++runtime().streams.pending_host_work();
  }
  HostCall(const HostCall&) = delete;
  HostCall& operator=(const HostCall&) = delete;
  ~HostCall() { --running()->streams.pending_host_work(); }

  void submit(NativeStream stream) const { runtime().backend->streams().enqueue_by_reference(stream, work_); }

  /// The work as a stream may run it: check mode lets it touch any block, and what it throws is kept for the
  /// next wait for `stream`.
  static std::function<void()> guarded(Runtime& runtime, std::function<void()> work, StreamId stream) {
    return [&runtime, work = std::move(work), stream] {
      report_failure(
          "work given to enqueue threw", [&] { runtime.diagnostics.run_host_work(work); },
          [&](std::string_view context, std::string_view cause) noexcept {
            warn(context, cause);
            runtime.streams.failures().add_exception(stream, context, cause);
          });
    };
  }

 private:
  std::function<void()> work_;
};

/// Puts host work on a captured stream, for the graph that is being recorded to keep.
void enqueue_in_graph(Recording& recording, NativeStream stream, std::function<void()> work);

}  // namespace twinmem::detail
