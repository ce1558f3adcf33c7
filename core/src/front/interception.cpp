#include "front/interception.hpp"

#include "base/internal_call_scope.hpp"
#include "base/process.hpp"
#include "base/warnings.hpp"
#include "front/runtime.hpp"

namespace twinmem::detail::interception {
namespace {

constinit std::atomic<bool> device_was_reset = false;

const Config& settings_of_environment() noexcept {
  // The object is never destroyed, since a program may free memory in its static destructors.
  static const Config* const settings = [] {
    auto* const read = new Config{.pool = false};  // NOLINT(bugprone-unhandled-exception-at-new)
    or_warn("the program's CUDA calls go to the driver unchanged",
            [&] { *read = with_environment({}, environment()); });
    return read;
  }();
  return *settings;
}

/// Returns the runtime whose diagnostics are on, or null. The first call starts an early runtime if the
/// environment asks for a report, a profile or a timeline.
Runtime* observing_runtime() noexcept {
  // No thread waits for another to start the runtime, since it may hold the dynamic loader's lock.
  static constinit std::atomic<bool> has_tried_to_start = false;
  const Config& wanted = settings();
  if (newest_runtime() == nullptr && (wanted.report || !wanted.profile.empty() || !wanted.trace.empty()) &&
      !has_tried_to_start.exchange(true))
    or_warn("the program's CUDA calls are not in the report or the timeline", intercepting_runtime);
  Runtime* const runtime = newest_runtime();
  return runtime != nullptr && runtime->diagnostics.on() && !unusable_after_fork() ? runtime : nullptr;
}

}  // namespace

const Config& settings() noexcept {
  const Runtime* const runtime = running();
  return runtime != nullptr ? runtime->config : settings_of_environment();
}

bool is_call_for_twinmem() noexcept {
  return InternalCudaScope::is_active() || Upstream::is_in_users_allocator();
}

void trim_pools() noexcept {
  Runtime* const runtime = newest_runtime();
  if (runtime == nullptr || device_was_reset || unusable_after_fork() || Recording::current() != nullptr)
    return;
  or_warn("making room for the program", [&] {
    runtime->blocks.flush_released();
    runtime->pools.trim();
  });
}

void note_device_reset() noexcept {
  if (newest_runtime() != nullptr) device_was_reset = true;
}

bool is_observed() noexcept { return observing_runtime() != nullptr; }

ObservedCall::ObservedCall(std::string_view name, std::size_t bytes) noexcept
    : runtime_(observing_runtime()),
      span_(runtime_ != nullptr ? runtime_->timeline.get() : nullptr, name, {}, bytes),
      bytes_(bytes) {
  if (runtime_ != nullptr) start_ = std::chrono::steady_clock::now();
}

void ObservedCall::count(InterceptedWork work, bool served) noexcept {
  if (runtime_ != nullptr)
    runtime_->diagnostics.interception().add_call(work, served, bytes_,
                                                  std::chrono::steady_clock::now() - start_);
}

std::unique_ptr<ObservedAllocation> ObservedAllocation::make(std::size_t bytes) noexcept {
  Runtime* const runtime = observing_runtime();
  if (runtime == nullptr) return nullptr;
  std::unique_ptr<ObservedAllocation> made;
  or_warn("diagnostics", [&] {
    made = std::make_unique<ObservedAllocation>(runtime->diagnostics.interception(), bytes);
    made->observer_ = runtime->diagnostics.observe(made->block_, {}, 0, {}, {});
  });
  return made;
}

ObservedAllocation::ObservedAllocation(InterceptionStatistics& statistics, std::size_t bytes)
    : statistics_(statistics), block_{.bytes = bytes} {
  statistics_.add_allocation(bytes);
}

ObservedAllocation::~ObservedAllocation() {
  statistics_.remove_allocation(block_.bytes);
  if (observer_) observer_->ended({block_, {}, nullptr, nullptr, nullptr, 0, false}, {});
}

void ObservedAllocation::set_label(std::string_view label) noexcept {
  if (observer_) or_warn("labelling an allocation", [&] { observer_->relabel(label); });
}

}  // namespace twinmem::detail::interception
