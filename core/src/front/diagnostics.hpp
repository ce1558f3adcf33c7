#pragma once

#include <atomic>
#include <memory>

#include <twinmem/report.hpp>

#include "base/naming.hpp"
#include "front/observed_block.hpp"
#include "report/reporter.hpp"

namespace twinmem::detail {

/// Switches check mode, the report and the timeline on, and ends them. Until one of them is on, it hears of
/// nothing.
class Diagnostics final : public Observer {
 public:
  /// `checker` is null outside check mode.
  Diagnostics(const Config& config, Streams& streams, Blocks& blocks, std::unique_ptr<Checker> checker,
              const Reporter::Sources& sources, Timeline* timeline);

  bool on() const { return on_.load(std::memory_order_relaxed); }

  /// Runs the host work of a stream.
  void run_permitted(const std::function<void()>& work);

  void start_report();
  Stats totals() const { return reporter_.totals(); }
  Report report();
  /// At `finalize`, after the device has been waited for; or at exit, when it cannot be.
  void wrap_up(bool at_exit) noexcept;

  std::unique_ptr<BlockObserver> observe(const BlockView& block, Marks marks, std::size_t lead,
                                         std::string_view label, CallSite site) override {
    return observe_block(listeners_, block, marks, lead, label, site);
  }
  std::string describe_released(const void* ptr) override;
  void flush_released() noexcept override;

 private:
  const Config& config_;
  Streams& streams_;
  Blocks& blocks_;
  std::unique_ptr<Checker> checker_;
  Reporter reporter_;
  Listeners listeners_;
  std::atomic<bool> on_ = false;
  int process_;
};

/// Names the caller's line for the length of a public call.
class AtSite {
 public:
  AtSite(const Diagnostics& diagnostics, CallSite site) : active_(diagnostics.on()) {
    if (active_) [[unlikely]] {
      outer_ = std::exchange(current_site, site);
    }
  }
  AtSite(const AtSite&) = delete;
  AtSite& operator=(const AtSite&) = delete;
  ~AtSite() {
    if (active_) [[unlikely]] {
      current_site = outer_;
    }
  }

 private:
  bool active_;
  CallSite outer_;
};

}  // namespace twinmem::detail
