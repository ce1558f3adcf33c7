#include "front/interception.hpp"

#include <array>

#include "base/internal_call_scope.hpp"
#include "base/process.hpp"
#include "base/program_lines.hpp"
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

/// Holds the innermost of the program's lines on this thread's stack.
class CallStack {
 public:
  Origin origin() const {
    return {{}, lines_.front(), std::span(lines_).first(count_).subspan(std::min<std::size_t>(count_, 1))};
  }

 private:
  std::array<CallSite, 6> lines_ = {};
  std::size_t count_ = program_lines(lines_);
};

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

void observe_wait(const std::function<void()>& wait) {
  const Runtime* const runtime = observing_runtime();
  if (runtime == nullptr) return wait();
  const CallSiteScope call_site(runtime->diagnostics, {});
  const TimedWait timed;
  wait();
}

void record_out_of_memory(const FailedRequest& request) noexcept {
  if (Runtime* const runtime = observing_runtime())
    runtime->diagnostics.record_out_of_memory(CallStack().origin(), request.type, request.bytes,
                                              "The driver returned CUDA_ERROR_OUT_OF_MEMORY.");
}

void measure_link(MeasuredDevice& device) noexcept {
  if (const Runtime* const runtime = observing_runtime())
    runtime->diagnostics.sinks().copy_meter.measure_link(device);
}

bool may_block() noexcept {
  const Runtime* const runtime = observing_runtime();
  return runtime != nullptr && runtime->diagnostics.sinks().copy_meter.may_block();
}

void observe_copy(const ProgramCopy& copy, MeasuredDevice& device, const std::function<bool()>& submit) {
  const Runtime* const runtime = observing_runtime();
  if (runtime == nullptr) return static_cast<void>(submit());
  Reporter& reporter = runtime->diagnostics.sinks().reporter;
  const CallSiteScope call_site(runtime->diagnostics, {});
  const Origin origin = {copy.label, current_site};
  const auto& [to, from, bytes] = copy.copy;
  const void* const host = copy.direction == CopyDirection::ToDevice ? from
                           : copy.direction == CopyDirection::ToHost ? to
                                                                     : nullptr;
  std::optional<CopyStatistics::Measurement> measurement;
  try {
    if (copy.waits_for_stream) {
      const TimedWait timed;
      device.synchronize(copy.stream);
    }
    if (copy.can_be_compared) {
      reporter.unchanged_uploads().before_upload(
          {origin, to, bytes, copy.stream, copy.waits_for_stream || copy.pageable,
           [&] { return std::vector{copy.copy}; }},
          device);
    }
    measurement.emplace(reporter.copies(),
                        CopyDescription{origin, copy.direction, CopyForm::Plain, copy.pageable, bytes, host},
                        copy.waits_for_stream ? nullptr : &device, copy.stream);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the copy itself reports a failed context
  }
  if (submit() && measurement) or_warn("diagnostics", [&] { measurement->submitted(); });
}

ObservedCall::ObservedCall(std::string_view name, std::size_t bytes) noexcept
    : runtime_(observing_runtime()),
      span_(runtime_ != nullptr ? runtime_->timeline.get() : nullptr, name, {}, bytes),
      bytes_(bytes) {
  if (runtime_ != nullptr) start_ = std::chrono::steady_clock::now();
}

Clock::duration ObservedCall::count(InterceptedWork work, bool served) noexcept {
  if (runtime_ == nullptr) return {};
  const Clock::duration time = Clock::now() - start_;
  runtime_->diagnostics.interception().add_call(work, served, bytes_, time);
  return time;
}

std::unique_ptr<ObservedAllocation> ObservedAllocation::make(MemoryType type, std::size_t bytes,
                                                             Clock::duration time) noexcept {
  Runtime* const runtime = observing_runtime();
  if (runtime == nullptr) return nullptr;
  const DiagnosticSinks& sinks = runtime->diagnostics.sinks();
  std::unique_ptr<ObservedAllocation> made;
  or_warn("diagnostics", [&] {
    made = std::make_unique<ObservedAllocation>(sinks, CallStack().origin(), type, bytes);
    sinks.reporter.statistics().add_time(made->counted_, time);
  });
  return made;
}

ObservedAllocation::ObservedAllocation(const DiagnosticSinks& sinks, const Origin& origin, MemoryType type,
                                       std::size_t bytes)
    : sinks_(sinks), counted_(sinks.reporter.statistics().add_block(origin, type, bytes, false)) {
  sinks.reporter.interception().add_allocation(bytes);
  trace_totals(sinks);
}

ObservedAllocation::~ObservedAllocation() {
  const TraceSpan span(sinks_.timeline, "release", label(), counted_.bytes);
  sinks_.reporter.interception().remove_allocation(counted_.bytes);
  sinks_.reporter.statistics().remove_block(counted_);
  trace_totals(sinks_);
}

void ObservedAllocation::set_label(std::string_view label) noexcept {
  or_warn("labelling an allocation", [&] { sinks_.reporter.statistics().relabel(counted_, label); });
}

std::string_view ObservedAllocation::label() const { return sinks_.reporter.statistics().label_of(counted_); }

}  // namespace twinmem::detail::interception
