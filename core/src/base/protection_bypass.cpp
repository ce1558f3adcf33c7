#include "base/protection_bypass.hpp"

#include <csignal>
#include <utility>

namespace twinmem::detail {
namespace {

constinit std::atomic<void (*)() noexcept> protect_blocks = nullptr;
constinit std::atomic<std::uint64_t> protecting_calls = 0;
thread_local constinit Accessor thread_accessor = {};
constinit std::atomic<int> running_stream_work = 0;
constinit std::atomic<LaunchTime> latest_running_launch = 0;

}  // namespace

void protect_checked_blocks() noexcept {
  const auto protect = protect_blocks.load(std::memory_order_acquire);
  if (protect == nullptr) return;
  ++protecting_calls;
  protect();
}

std::uint64_t count_protecting_calls() noexcept { return protecting_calls; }

void enable_protection(void (*protect)() noexcept) noexcept {
  protect_blocks.store(protect, std::memory_order_release);
}

Accessor Accessor::current() noexcept {
  Accessor accessor = thread_accessor;
  if (accessor.kind == Kind::Program && running_stream_work != 0) {
    accessor = {.kind = Kind::StreamWork, .launch = latest_running_launch};
  } else if (!accessor.on_stream) {
    accessor.launch = launch_clock + 1;
  }
  return accessor;
}

AccessorScope::AccessorScope(Accessor::Kind kind, const LaunchTime* launch, CallSite call) noexcept
    : active_(protect_blocks.load(std::memory_order_acquire) != nullptr) {
  if (!active_) return;
  outer_ = thread_accessor;
  thread_accessor = {kind, launch != nullptr || outer_.on_stream, launch != nullptr ? *launch : outer_.launch,
                     call};
  if (kind == Accessor::Kind::StreamWork) {
    latest_running_launch = Accessor::current().launch;
    ++running_stream_work;
  }
  if (outer_.kind != Accessor::Kind::Program) return;
  // On a thread that blocks the signal, as a driver's may, a fault would end the process.
  sigset_t faults;
  sigemptyset(&faults);
  sigaddset(&faults, SIGSEGV);
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
}

AccessorScope::~AccessorScope() {
  if (!active_) return;
  const bool was_stream_work = std::exchange(thread_accessor, outer_).kind == Accessor::Kind::StreamWork;
  if (was_stream_work) --running_stream_work;
  // On a simulated stream, the scope of the step ends next.
  if (!was_stream_work || !outer_.on_stream) protect_blocks.load()();
}

}  // namespace twinmem::detail
