#include "front/diagnostics.hpp"

#include <unistd.h>

#include "base/permit.hpp"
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
      listeners_{streams.backend(), blocks, reporter_.accounts(), checker_.get(), timeline},
      process_(getpid()) {
  if (config.check || config.report || timeline != nullptr) start_report();
}

void Diagnostics::run_permitted(const std::function<void()>& work) {
  const Permit permit;
  if (checker_) checker_->open_pending();
  work();
}

void Diagnostics::start_report() {
  if (!on_.exchange(true)) blocks_.report_to(*this);
}

std::string Diagnostics::describe_released(const void* ptr) {
  return checker_ ? checker_->describe_released(ptr) : "";
}

void Diagnostics::flush_released() noexcept {
  if (checker_) checker_->flush_released();
}

Report Diagnostics::report() {
  if (checker_) streams_.wait_all();  // uploads are compared in stream order
  return reporter_.snapshot(on());
}

void Diagnostics::wrap_up(bool at_exit) noexcept {
  if (getpid() != process_) return;  // a child of fork has none of the pinned memory
  or_warn("diagnostics", [&] {
    if (!at_exit || config_.pool) flush_released();  // without pools, that waits for the device
    if (checker_) checker_->inspect_all(!at_exit);
    if (config_.report) reporter_.print(at_exit);
  });
  if (listeners_.timeline != nullptr) listeners_.timeline->flush();
}

}  // namespace twinmem::detail
