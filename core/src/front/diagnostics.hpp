#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include <twinmem/report.hpp>

#include "base/naming.hpp"
#include "front/observed_block.hpp"
#include "profile/profile_page.hpp"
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
  const DiagnosticSinks& sinks() const { return sinks_; }
  /// Records a request that has failed, and writes the page, since the process may be about to end.
  void record_out_of_memory(const Origin& origin, MemoryType type, std::size_t bytes,
                            std::string_view message) noexcept;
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
  std::unique_ptr<BlockObserver::Copying> copying_batch(Side to, HostMemory host,
                                                        std::span<const Copy> copies,
                                                        const StreamRef& stream) override;
  std::string describe_released(const void* ptr) override;
  void flush_released() noexcept override;

 private:
  void start_observing();

  const Config& config_;
  Streams& streams_;
  Blocks& blocks_;
  std::unique_ptr<Checker> checker_;
  Reporter reporter_;
  CopyMeter copy_meter_;
  DiagnosticSinks sinks_;
  std::atomic<bool> on_ = false;
  std::atomic<bool> has_printed_ = false;  // After `finalize`, the report is not printed again at exit.
  int process_;
  std::unique_ptr<ProfilePage> page_;  // It is null unless `Config::profile` is set.
};

/// Makes the caller's source line known to diagnostics for the length of a public call, and adds the call's
/// waits for the device to that line.
class CallSiteScope {
 public:
  CallSiteScope(const Diagnostics& diagnostics, CallSite site) {
    if (diagnostics.on()) [[unlikely]] {
      begin(diagnostics, site);
    }
  }
  CallSiteScope(const CallSiteScope&) = delete;
  CallSiteScope& operator=(const CallSiteScope&) = delete;
  ~CallSiteScope() {
    if (active_) [[unlikely]] {
      end();
    }
  }

 private:
  struct Active {
    const DiagnosticSinks* sinks;
    CallSite outer;
    CallTimer timer;
  };

  TWINMEM_EXPORT void begin(const Diagnostics& diagnostics, CallSite site) noexcept;
  TWINMEM_EXPORT void end() noexcept;

  std::optional<Active> active_;
};

}  // namespace twinmem::detail
