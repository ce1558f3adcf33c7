// The interposer of the CUDA driver's calls reaches the core through this header. The program can still call
// `initialize` with any settings after any of these functions.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include <twinmem/config.hpp>

#include "base/out_of_memory.hpp"
#include "report/block_statistics.hpp"
#include "report/interception_statistics.hpp"
#include "report/measured_device.hpp"
#include "streams/trace_span.hpp"
#include "transfer/chunks.hpp"

namespace twinmem::detail {
class Runtime;
struct DiagnosticSinks;
}  // namespace twinmem::detail

namespace twinmem::detail::interception {

/// Returns the process's settings, or those of the environment if twinmem has not started. If the environment
/// is not valid, the first call warns, and `pool` is false.
TWINMEM_EXPORT const Config& settings() noexcept;

/// Returns true if this thread is making a CUDA call for twinmem itself, or for one of its pools.
TWINMEM_EXPORT bool is_call_for_twinmem() noexcept;

/// Gives the driver all memory that twinmem's pools are not using. It does nothing while this thread is
/// making a `Graph`.
TWINMEM_EXPORT void trim_pools() noexcept;
/// Makes `trim_pools` do nothing from now on. A reset has freed the pools' slabs, and the driver may give
/// their addresses to the program.
TWINMEM_EXPORT void note_device_reset() noexcept;

/// Returns true if the report, the profile or the timeline is on. If the environment asks for one, the first
/// call creates a `Runtime`.
TWINMEM_EXPORT bool is_observed() noexcept;

// Unless `is_observed`, the following functions only call the function that they are given, if any.

/// Calls `wait`, and adds its time to the waits of the program's line.
TWINMEM_EXPORT void observe_wait(const std::function<void()>& wait);
/// Records that the driver has refused a request for lack of memory, and writes the profile's page.
TWINMEM_EXPORT void record_out_of_memory(const FailedRequest& request) noexcept;
/// Measures the link, if that is still to do and safe now. The caller's own call must be one that may wait
/// for the device.
TWINMEM_EXPORT void measure_link(MeasuredDevice& device) noexcept;
/// Returns false while twinmem has work that a wait for the device could break or deadlock with.
TWINMEM_EXPORT bool may_block() noexcept;

/// Describes one of the program's copies, which is not being captured.
struct ProgramCopy {
  Copy copy;
  std::string_view label;
  CopyDirection direction;
  bool pageable;
  NativeStream stream;
  bool waits_for_stream;  ///< The call waits for the stream's earlier work, and then for the copy.
  bool can_be_compared;   ///< It is an upload, and both of its ranges are valid.
};
/// Calls `submit`, which makes the copy and returns true if it has succeeded, and adds the copy to the
/// report.
TWINMEM_EXPORT void observe_copy(const ProgramCopy& copy, MeasuredDevice& device,
                                 const std::function<bool()>& submit);

/// Shows one intercepted call in the report and the timeline, if they are on.
class TWINMEM_EXPORT ObservedCall {
 public:
  /// `name` must be a string literal.
  ObservedCall(std::string_view name, std::size_t bytes) noexcept;
  /// Counts a call that has succeeded. It was `served` if twinmem did its work in place of the driver.
  /// Returns the time that it took.
  Clock::duration count(InterceptedWork work, bool served) noexcept;

 private:
  Runtime* runtime_;  // It is null unless the report or the timeline is on.
  TraceSpan span_;
  std::size_t bytes_;
  std::chrono::steady_clock::time_point start_;
};

/// Shows an allocation of the program's in the report and the timeline for as long as the object lives.
class TWINMEM_EXPORT ObservedAllocation {
 public:
  /// Returns null unless `is_observed`. The allocation took `time`, and is named by the calling thread's
  /// stack.
  static std::unique_ptr<ObservedAllocation> make(MemoryType type, std::size_t bytes,
                                                  Clock::duration time) noexcept;
  ObservedAllocation(const DiagnosticSinks& sinks, const Origin& origin, MemoryType type, std::size_t bytes);
  ObservedAllocation(const ObservedAllocation&) = delete;
  ObservedAllocation& operator=(const ObservedAllocation&) = delete;
  ~ObservedAllocation();

  void set_label(std::string_view label) noexcept;
  /// The text stays valid for the life of the process.
  std::string_view label() const;

 private:
  const DiagnosticSinks& sinks_;
  BlockStatistics::Block counted_;
};

}  // namespace twinmem::detail::interception
