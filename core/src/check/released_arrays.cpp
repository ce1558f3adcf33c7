#include "check/released_arrays.hpp"

#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/sizes.hpp"
#include "base/warnings.hpp"
#include "check/faulting_access.hpp"

namespace twinmem::detail {
namespace {

/// Returns a file that counts this thread's accesses of that type to a word, or -1.
int open_watchpoint(const void* address, unsigned type, bool signals) {
  perf_event_attr event = {};
  event.type = PERF_TYPE_BREAKPOINT;
  event.size = sizeof event;
  event.bp_type = type;
  // NOLINTBEGIN(*-pro-type-union-access)
  event.bp_addr = address_of(address);
  event.bp_len = HW_BREAKPOINT_LEN_8;
  event.sample_period = event.wakeup_events = signals ? 1 : 0;
  // NOLINTEND(*-pro-type-union-access)
  event.exclude_kernel = event.exclude_hv = 1;
  const auto file = static_cast<int>(syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC));
  if (file < 0 || !signals) return file;
  const f_owner_ex owner = {F_OWNER_TID, static_cast<pid_t>(syscall(SYS_gettid))};
  fcntl(file, F_SETOWN_EX, &owner);
  fcntl(file, F_SETSIG, SIGTRAP);
  fcntl(file, F_SETFL, O_ASYNC);
  return file;
}

/// The word may lie in memory that the program has freed.
[[gnu::no_sanitize_address, gnu::no_sanitize_thread]] std::uint64_t word_at(const void* address) {
  return *static_cast<const volatile std::uint64_t*>(address);
}

}  // namespace

void ReleasedArrays::stop(std::optional<Watch>& watch) noexcept {
  if (!watch) return;
  for (const int file : {watch->accesses, watch->writes}) {
    if (file >= 0) close(file);
  }
  watch.reset();
}

void ReleasedArrays::watch(const void* address, const BlockName& block, const Mistake& mistake) noexcept {
  // Later frames may read an old array on the stack as their padding.
  const bool on_stack = address_of(address) - address_of(__builtin_frame_address(0)) < 64 * mib;
  if (on_stack || address_of(address) % sizeof(std::uint64_t) != 0 || is_under_debugger()) return;
  or_warn("check mode", [&] {
    const std::scoped_lock lock(mutex_);
    const auto is_over = [](const std::optional<Watch>& watch) { return !watch || watch->accesses < 0; };
    auto* const unused = std::ranges::find_if(watches_, is_over);
    std::optional<Watch>& watch = unused != watches_.end() ? *unused : watches_.at(next_++ % watches_.size());
    stop(watch);
    watch = {address, word_at(address), -1, -1, block, mistake};
    watch->writes = open_watchpoint(address, HW_BREAKPOINT_W, false);
    if (watch->writes >= 0) watch->accesses = open_watchpoint(address, HW_BREAKPOINT_RW, true);
    if (watch->accesses < 0) stop(watch);
  });
}

void ReleasedArrays::forget(const void* first, std::size_t bytes) noexcept {
  // A child of `fork` may have inherited the lock, and has no watchpoints.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  for (std::optional<Watch>& watch : watches_) {
    if (lock && watch && address_of(watch->address) - address_of(first) < bytes) stop(watch);
  }
}

void ReleasedArrays::handle_signal(int file) noexcept {
  std::unique_lock lock(mutex_);
  for (std::optional<Watch>& watch : watches_) {
    if (!watch || watch->accesses != file) continue;
    std::uint64_t writes = 1;
    // A write may come from inside `malloc`, so nothing is allocated or freed for one.
    const bool is_read = read(watch->writes, &writes, sizeof writes) > 0 && writes == 0;
    for (int* const descriptor : {&watch->accesses, &watch->writes}) close(std::exchange(*descriptor, -1));
    // A system call or another thread may have replaced the value.
    if (!is_read || word_at(watch->address) != watch->value) return;
    const Watch found = std::move(*watch);
    watch.reset();
    lock.unlock();
    return mistakes_.report(found.block, found.mistake);
  }
}

}  // namespace twinmem::detail
