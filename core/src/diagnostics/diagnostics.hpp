#pragma once

#include <atomic>
#include <memory>

#include <twinmem/report.hpp>

#include "base/timeline.hpp"
#include "diagnostics/text.hpp"
#include "tracking/mirrors.hpp"

namespace twinmem::detail {

class Accounts;
class Checker;

/// Joins check mode, the report and the timeline to the blocks. Until one of them is on, it hears of nothing.
class Diagnostics final : public Observer {
 public:
  Diagnostics(const Config& config, Streams& streams, Pools& pools, Blocks& blocks, Copier& copier,
              Mirrors& mirrors, Timeline* timeline);
  Diagnostics(const Diagnostics&) = delete;
  Diagnostics& operator=(const Diagnostics&) = delete;
  ~Diagnostics() override;

  bool on() const { return on_.load(std::memory_order_relaxed); }

  /// Runs the host work of a stream.
  void run_permitted(const std::function<void()>& work);

  void start_report();
  Report report();
  /// At `finalize`, after the device has been waited for; or at exit, when it cannot be.
  void wrap_up(bool at_exit) noexcept;

  std::unique_ptr<BlockObserver> observe(const BlockView& block, Marks marks, std::size_t lead,
                                         std::string_view label, CallSite site) override;
  std::string describe_released(const void* ptr) override;
  void flush_released() noexcept override;

 private:
  class Notes;
  class Ticket;

  Report snapshot();
  void count_memory() noexcept;

  const Config& config_;
  Streams& streams_;
  Pools& pools_;
  Blocks& blocks_;
  Mirrors& mirrors_;
  Timeline* timeline_;
  std::unique_ptr<Checker> checker_;
  std::unique_ptr<Accounts> accounts_;
  std::atomic<bool> on_ = false;

  std::atomic<bool> printed_ = false;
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
