#include "front/diagnostics.hpp"

#include <unistd.h>

#include "base/protection_bypass.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {

Diagnostics::Diagnostics(const Config& config, Streams& streams, Blocks& blocks,
                         std::unique_ptr<Checker> checker, const Reporter::Sources& sources,
                         Timeline* timeline)
    : config_(config),
      streams_(streams),
      blocks_(blocks),
      checker_(std::move(checker)),
      reporter_(sources),
      copy_meter_(streams, reporter_),
      sinks_{streams.backend(), blocks, reporter_, copy_meter_, checker_.get(), timeline},
      process_(getpid()) {
  if (!config.profile.empty()) {
    page_ = std::make_unique<ProfilePage>(config.profile, rank_from_environment(),
                                          [this] { return reporter_.snapshot(true); });
  }
  if (config.report || page_) start_report();
  if (config.check || timeline != nullptr) start_observing();
}

void Diagnostics::run_host_work(const std::function<void()>& work) {
  const StreamWorkScope scope;
  work();
}

void Diagnostics::start_report() {
  copy_meter_.want_link();
  start_observing();
}

void Diagnostics::start_observing() {
  if (on_.exchange(true)) return;
  reporter_.statistics().start();
  TimedWait::enable();
  blocks_.observers().start(*this);
}

std::unique_ptr<BlockObserver::Copying> Diagnostics::copying_batch(Side to, HostMemory host,
                                                                   std::span<const Copy> copies,
                                                                   const StreamRef& stream) {
  std::size_t bytes = 0;
  for (const Copy& copy : copies) bytes += copy.bytes;
  return copy_meter_.begin(
      {{{}, current_site}, direction_to(to), CopyForm::Batch, host != HostMemory::Pinned, bytes}, stream);
}

void Diagnostics::record_out_of_memory(const Origin& origin, MemoryType type, std::size_t bytes,
                                       std::string_view message) noexcept {
  if (!on()) return;
  // A program that has survived many failures at one line may yet die of its first at another.
  bool is_at_new_line = false;
  or_warn("diagnostics",
          [&] { is_at_new_line = reporter_.statistics().add_failure(origin, type, bytes, message); });
  if (page_) page_->write(Ending::OutOfMemory, is_at_new_line);
}

std::string Diagnostics::describe_released(const void* ptr) {
  return checker_ ? checker_->describe_released(ptr) : "";
}

void Diagnostics::flush_released() noexcept {
  if (checker_) checker_->flush_released();
}

Report Diagnostics::report() {
  if (checker_) streams_.wait_all();  // In check mode, the report includes the work that is still queued.
  reporter_.copies().poll();
  return reporter_.snapshot(on());
}

void Diagnostics::shut_down(Shutdown when) noexcept {
  const bool at_exit = when == Shutdown::AtExit;
  if (getpid() != process_) return;  // A child of `fork` has none of the pinned memory.
  or_warn("diagnostics", [&] {
    if (!at_exit || config_.pool) flush_released();  // Without pools, this waits for the device.
    if (checker_) checker_->check_all_margins(!at_exit);
    if (checker_) checker_->mistakes().report_counts();
    if (!at_exit) reporter_.copies().poll();
    if (config_.report && (!has_printed_.exchange(true) || !at_exit)) reporter_.print();
  });
  write_page(Ending::Finished);
  if (sinks_.timeline != nullptr) sinks_.timeline->flush();
}

void CallSiteScope::begin(const Diagnostics& diagnostics, CallSite site) noexcept {
  active_ = {&diagnostics.sinks(), std::exchange(current_site, known_site(site)), {}};
}

void CallSiteScope::end() noexcept {
  if (!active_) return;
  record_waits(*active_->sinks, active_->timer.finish());
  current_site = active_->outer;
}

}  // namespace twinmem::detail
