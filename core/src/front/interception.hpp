// The interposer of the CUDA driver's calls reaches the core through this header. The program can still call
// `initialize` with any settings after any of these functions.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string_view>

#include <twinmem/config.hpp>

#include "registry/observer.hpp"
#include "report/interception_statistics.hpp"
#include "streams/trace_span.hpp"
#include "transfer/chunks.hpp"

namespace twinmem::detail {
class Runtime;
}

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

/// Returns true if the report or the timeline is on. If the environment asks for either, the first call
/// creates a `Runtime`.
TWINMEM_EXPORT bool is_observed() noexcept;

/// Shows one intercepted call in the report and the timeline, if they are on.
class TWINMEM_EXPORT ObservedCall {
 public:
  /// `name` must be a string literal.
  ObservedCall(std::string_view name, std::size_t bytes) noexcept;
  /// Counts a call that has succeeded. It was `served` if twinmem did its work in place of the driver.
  void count(InterceptedWork work, bool served) noexcept;

 private:
  Runtime* runtime_;  // It is null unless the report or the timeline is on.
  TraceSpan span_;
  std::size_t bytes_;
  std::chrono::steady_clock::time_point start_;
};

/// Shows an allocation of the program's in the report and the timeline for as long as the object lives.
class TWINMEM_EXPORT ObservedAllocation {
 public:
  /// Returns null unless the report or the timeline is on.
  static std::unique_ptr<ObservedAllocation> make(std::size_t bytes) noexcept;
  ObservedAllocation(InterceptionStatistics& statistics, std::size_t bytes);
  ObservedAllocation(const ObservedAllocation&) = delete;
  ObservedAllocation& operator=(const ObservedAllocation&) = delete;
  ~ObservedAllocation();

  void set_label(std::string_view label) noexcept;

 private:
  InterceptionStatistics& statistics_;
  BlockView block_;  // Only its size is set, since the allocation is not in the registry.
  std::unique_ptr<BlockObserver> observer_;
};

}  // namespace twinmem::detail::interception
