#include "front/observed_block.hpp"

#include "base/box_operations.hpp"
#include "base/warnings.hpp"
#include "check/checked_block.hpp"

namespace twinmem::detail {
namespace {

std::vector<Range> ranges_of(const Transfer& transfer) {
  if (transfer.box == nullptr) return {transfer.ranges.begin(), transfer.ranges.end()};
  return rows_of(*transfer.box);
}

void record_totals(const DiagnosticSinks& sinks) noexcept {
  const std::size_t intercepted = sinks.interception.live_bytes();
  if (sinks.timeline == nullptr && intercepted == 0) return;
  const Stats stats = sinks.blocks.queries().stats();
  sinks.interception.update_peak(stats.live_bytes);
  if (sinks.timeline != nullptr)
    sinks.timeline->add_memory_counters(stats.live_bytes + intercepted, stats.reserved_bytes + intercepted);
}

/// Observes one copy between the sides of a block while that copy is being submitted.
class ObservedCopy final : public BlockObserver::Copying {
 public:
  ObservedCopy(const DiagnosticSinks& sinks, BlockStatistics::Entry& entry,
               std::shared_ptr<CheckedBlock> checked, std::string_view label, const BlockView& block,
               const Transfer& transfer, const StreamRef& stream)
      : sinks_(sinks), entry_(entry), checked_(std::move(checked)), stream_(stream) {
    const std::byte* const first =
        block.host + (transfer.box != nullptr ? transfer.box->to.offset : transfer.ranges.front().begin);
    const HostMemory memory = block.placement.host_memory;
    const bool pageable =
        memory == HostMemory::Pageable ||
        (memory == HostMemory::Unknown && sinks.backend.memory().locate(first).type == MemoryType::Pageable);
    copy_ = {transfer.to,    first,
             transfer.bytes, !transfer.batched && transfer.ranges.size() == 1,
             pageable,       copy_of(current_site)};
    if (checked_) {
      std::vector<Range> ranges = ranges_of(transfer);
      if (transfer.to == Side::Device) look_for_unchanged(block, ranges);
      id_ = checked_->begin_copy(transfer.to, std::move(ranges), !stream);
    }
    if (!transfer.batched && !transfer.replayed) {
      span_.emplace(sinks.timeline, transfer.to == Side::Device ? "to_device" : "to_host", label,
                    transfer.bytes, stream);
    }
  }
  ObservedCopy(const ObservedCopy&) = delete;
  ObservedCopy& operator=(const ObservedCopy&) = delete;
  ~ObservedCopy() override {
    if (checked_) checked_->remove_copy(id_);
  }

  // The copy is under way, so a failure here is only a warning.
  void submitted() override {
    span_.reset();
    or_warn("diagnostics", [&] {
      if (checked_) checked_->submit_copy(id_, stream_);
      checked_.reset();
      sinks_.statistics.record_copy(entry_, copy_);
    });
  }

 private:
  void look_for_unchanged(const BlockView& block, std::span<const Range> ranges) {
    constexpr std::size_t most_ranges = 64;  // Each range costs a copy and a host callback.
    if (ranges.size() > most_ranges) return;
    std::vector<Copy> uploads;
    for (const Range& range : ranges)
      uploads.push_back({block.device + range.begin, block.host + range.begin, range.size()});
    sinks_.checker->patterns().count_unchanged(
        uploads, block.placement.device_id, stream_,
        [&statistics = sinks_.statistics, &entry = entry_, copy = copy_](std::size_t bytes) {
          if (2 * bytes > copy.bytes) statistics.record_unchanged_upload(entry, copy.site, bytes);
        });
  }

  const DiagnosticSinks& sinks_;
  BlockStatistics::Entry& entry_;
  std::shared_ptr<CheckedBlock> checked_;
  StreamRef stream_;
  BlockStatistics::Copy copy_ = {};
  std::uint64_t id_ = 0;
  std::optional<TraceSpan> span_;
};

class ObservedBlock final : public BlockObserver {
 public:
  ObservedBlock(const DiagnosticSinks& sinks, const BlockView& block, std::string_view label, CallSite site)
      : sinks_(sinks),
        label_(label),
        bytes_(Registry::copies(block) * block.bytes),
        entry_(&sinks.statistics.add_block(label, copy_of(site), bytes_)) {}
  ObservedBlock(const ObservedBlock&) = delete;
  ObservedBlock& operator=(const ObservedBlock&) = delete;
  ~ObservedBlock() override {
    if (checked_) {
      checked_->skip_checks_at_release();
      checked_->release({});
    }
    sinks_.statistics.remove_block(*entry_, bytes_);
  }

  void start_checks(const BlockView& block, BlockFlags flags, std::size_t front_margin, CallSite site) {
    checked_ =
        std::make_shared<CheckedBlock>(*sinks_.checker, block, flags, front_margin, label_, copy_of(site));
    checked_->attach(block);
  }

  BlockChecks* checks() const noexcept override { return checked_.get(); }

  void relabel(std::string_view label) override {
    label_ = label;
    BlockStatistics::Entry& entry = sinks_.statistics.add_block(label, {}, bytes_);
    sinks_.statistics.remove_block(*std::exchange(entry_, &entry), bytes_);
  }
  std::unique_ptr<Copying> copying(const BlockView& block, const Transfer& transfer,
                                   const StreamRef& stream) override {
    return std::make_unique<ObservedCopy>(sinks_, *entry_, transfer.replayed ? nullptr : checked_, label_,
                                          block, transfer, stream);
  }

  void mirror_attached(const BlockView& block) noexcept override {
    set_bytes(2 * block.bytes);
    if (checked_) or_warn("check mode", [&] { checked_->attach(block); });
  }
  void mirror_leaving(const BlockView& block, const StreamRef& last_use) noexcept override {
    set_bytes(block.bytes);
    if (checked_) checked_->detach_mirror(last_use);
  }

  bool ended(const ReleasedBlock& released, const StreamRef& last_use) noexcept override {
    const TraceSpan span(sinks_.timeline, "release", label_, released.block.bytes);
    record_totals(sinks_);
    const std::shared_ptr<CheckedBlock> checked = std::move(checked_);
    return checked && sinks_.checker->quarantine(checked, released, last_use);
  }

 private:
  void set_bytes(std::size_t bytes) noexcept {
    sinks_.statistics.resize_block(*entry_, std::exchange(bytes_, bytes), bytes);
    record_totals(sinks_);
  }

  const DiagnosticSinks& sinks_;
  std::string label_;
  std::size_t bytes_;
  BlockStatistics::Entry* entry_;
  std::shared_ptr<CheckedBlock> checked_;
};

}  // namespace

std::unique_ptr<BlockObserver> observe_block(const DiagnosticSinks& sinks, const BlockView& block,
                                             BlockFlags flags, std::size_t front_margin,
                                             std::string_view label, CallSite site) {
  auto observed = std::make_unique<ObservedBlock>(sinks, block, label, site);
  if (front_margin != 0) observed->start_checks(block, flags, front_margin, site);
  record_totals(sinks);
  return observed;
}

}  // namespace twinmem::detail
