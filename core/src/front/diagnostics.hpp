#pragma once

#include <atomic>
#include <memory>

#include <twinmem/report.hpp>

#include "base/naming.hpp"
#include "front/observed_block.hpp"
#include "page/profile_page.hpp"
#include "report/reporter.hpp"

namespace twinmem::detail {

/// Starts and ends check mode, the report, the profile and the timeline. No block is observed until one of
/// them is on.
class Diagnostics final : public Observer {
 public:
  /// `finalize` has waited for the device. At exit, the device can no longer be used.
  enum class Shutdown : std::uint8_t { AtFinalize, AtExit };

  /// `checker` is null outside check mode.
  Diagnostics(const Config& config, Streams& streams, Blocks& blocks, std::unique_ptr<Checker> checker,
              const Reporter::Sources& sources, Timeline* timeline);

  bool on() const { return on_.load(std::memory_order_relaxed); }

  /// Runs a stream's host work, which may use pages that check mode has protected.
  void run_host_work(const std::function<void()>& work);

  void start_report();
  Stats totals() const { return reporter_.totals(); }
  InterceptionStatistics& interception() { return reporter_.interception(); }
  StagingStatistics& staging() { return reporter_.staging(); }
  MessageStatistics& messages() { return reporter_.messages(); }
  Report report();
  /// Puts the report on the profile's page, if there is one. The thread must not hold the allocator's lock.
  void write_page(Ending ending) noexcept {
    if (page_) page_->write(ending);
  }
  /// Makes the last checks, prints the report, writes the page and flushes the timeline.
  void shut_down(Shutdown when) noexcept;

  std::unique_ptr<BlockObserver> observe(const BlockView& block, BlockFlags flags, std::size_t front_margin,
                                         std::string_view label, CallSite site) override {
    return observe_block(sinks_, block, flags, front_margin, label, site);
  }
  std::string describe_released(const void* ptr) override;
  void flush_released() noexcept override;

 private:
  const Config& config_;
  Streams& streams_;
  Blocks& blocks_;
  std::unique_ptr<Checker> checker_;
  Reporter reporter_;
  DiagnosticSinks sinks_;
  std::atomic<bool> on_ = false;
  std::atomic<bool> has_printed_ = false;  // After `finalize`, the report is not printed again at exit.
  int process_;
  std::unique_ptr<ProfilePage> page_;  // It is null unless `Config::profile` is set.
};

/// Makes the caller's source line known to diagnostics for the length of a public call.
class CallSiteScope {
 public:
  CallSiteScope(const Diagnostics& diagnostics, CallSite site) : active_(diagnostics.on()) {
    if (active_) [[unlikely]] {
      outer_ = std::exchange(current_site, known_site(site));
    }
  }
  CallSiteScope(const CallSiteScope&) = delete;
  CallSiteScope& operator=(const CallSiteScope&) = delete;
  ~CallSiteScope() {
    if (active_) [[unlikely]] {
      current_site = outer_;
    }
  }

 private:
  bool active_;
  CallSite outer_;
};

}  // namespace twinmem::detail
