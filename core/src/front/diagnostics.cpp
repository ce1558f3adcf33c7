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
      sinks_{streams.backend(),        blocks,         reporter_.statistics(),
             reporter_.interception(), checker_.get(), timeline},
      process_(getpid()) {
  if (!config.profile.empty()) {
    page_ = std::make_unique<ProfilePage>(config.profile, rank_from_environment(),
                                          [this] { return reporter_.snapshot(true); });
  }
  if (config.check || config.report || page_ || timeline != nullptr) start_report();
}

void Diagnostics::run_host_work(const std::function<void()>& work) {
  const ProtectionBypass bypass;
  if (checker_) checker_->bypass_pending_copies();
  work();
}

void Diagnostics::start_report() {
  if (!on_.exchange(true)) blocks_.observers().start(*this);
}

std::string Diagnostics::describe_released(const void* ptr) {
  return checker_ ? checker_->describe_released(ptr) : "";
}

void Diagnostics::flush_released() noexcept {
  if (checker_) checker_->flush_released();
}

Report Diagnostics::report() {
  if (checker_) streams_.wait_all();  // Uploads are compared with the mirror in stream order.
  return reporter_.snapshot(on());
}

void Diagnostics::shut_down(Shutdown when) noexcept {
  const bool at_exit = when == Shutdown::AtExit;
  if (getpid() != process_) return;  // A child of `fork` has none of the pinned memory.
  or_warn("diagnostics", [&] {
    if (!at_exit || config_.pool) flush_released();  // Without pools, this waits for the device.
    if (checker_) checker_->check_all_margins(!at_exit);
    if (config_.report && (!has_printed_.exchange(true) || !at_exit)) reporter_.print();
  });
  write_page(Ending::Finished);
  if (sinks_.timeline != nullptr) sinks_.timeline->flush();
}

}  // namespace twinmem::detail
