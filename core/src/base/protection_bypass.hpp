// These scopes tell check mode on whose behalf a thread touches the pages that it has protected. Outside
// check mode they do nothing.
#pragma once

#include <atomic>
#include <cstdint>

#include <twinmem/call_site.hpp>
#include <twinmem/export.hpp>

namespace twinmem::detail {

/// Orders the host's writes against the launches of simulated kernels, which run later. The count wraps.
using LaunchTime = std::uint32_t;
inline constinit std::atomic<LaunchTime> launch_clock = 0;

constexpr bool is_before(LaunchTime first, LaunchTime second) {
  return static_cast<std::int32_t>(first - second) < 0;
}

/// Protects the pages that have been opened since the last call, so that check mode sees the next access to
/// each, and advances `launch_clock`. Calls that launch work, or that wait for it, make this call.
TWINMEM_EXPORT void protect_checked_blocks() noexcept;
/// Returns the number of such calls so far. The ends of the scopes below do not count.
std::uint64_t count_protecting_calls() noexcept;
/// Check mode calls this at its start, with the function that does the work of `protect_checked_blocks`.
void enable_protection(void (*protect)() noexcept) noexcept;

/// Says who is running on a thread.
struct Accessor {
  enum class Kind : std::uint8_t {
    Program,
    Unchecked,  ///< twinmem uses the bytes on purpose, or check mode cannot ask the GPU for its own.
    StreamWork  ///< A simulated kernel, or a host function, is running.
  };

  Kind kind = Kind::Program;
  bool on_stream = false;  ///< A simulated stream is running the work, and `launch` is its time.
  LaunchTime launch = 0;
  CallSite call = {};  ///< It is set for a kernel of twinmem's own, and names the call that launched it.

  /// Returns the calling thread's accessor. While stream work runs, any thread of the program may be helping
  /// it, and so counts as a part of it.
  static Accessor current() noexcept;
};

/// This is the program's line of the thread's latest call that launches twinmem's own kernels.
inline thread_local constinit CallSite own_kernels_site = {};

/// Replaces the thread's `Accessor` for a scope, and protects the pages again at its end.
class AccessorScope {
 public:
  AccessorScope(const AccessorScope&) = delete;
  AccessorScope& operator=(const AccessorScope&) = delete;

 protected:
  AccessorScope(Accessor::Kind kind, const LaunchTime* launch, CallSite call) noexcept;
  ~AccessorScope();

 private:
  bool active_;
  Accessor outer_;
};

/// Lets this thread touch the protected pages of live blocks with no report.
class ProtectionBypass : AccessorScope {
 public:
  ProtectionBypass() noexcept : AccessorScope(Accessor::Kind::Unchecked, nullptr, {}) {}
  /// Runs a step of a simulated stream, which was queued at the time `launch`.
  explicit ProtectionBypass(LaunchTime launch) noexcept
      : AccessorScope(Accessor::Kind::Unchecked, &launch, {}) {}
};

/// Marks a simulated kernel or a host function, whose reads check mode checks.
class StreamWorkScope : AccessorScope {
 public:
  explicit StreamWorkScope(CallSite call = {}) noexcept
      : AccessorScope(Accessor::Kind::StreamWork, nullptr, call) {}
};

}  // namespace twinmem::detail
