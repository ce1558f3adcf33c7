#include "front/observed_block.hpp"

#include "base/box_operations.hpp"
#include "base/warnings.hpp"
#include "check/checked_copy.hpp"

namespace twinmem::detail {
namespace {

std::vector<Range> ranges_of(const Transfer& transfer) {
  if (transfer.box == nullptr) return {transfer.ranges.begin(), transfer.ranges.end()};
  return rows_of(*transfer.box);
}

/// Returns the type of the block's host side, or of its only one.
MemoryType memory_type_of(Backend& backend, const BlockView& block) {
  if (!backend.traits().discrete) return MemoryType::Pageable;
  if (block.host == nullptr) return MemoryType::Device;
  if (block.placement.kind == AllocKind::Unified) return MemoryType::Unified;
  if (block.placement.host_memory == HostMemory::Unknown &&
      backend.memory().locate(block.host).type == MemoryType::Pinned)
    return MemoryType::Pinned;
  return block.placement.host_memory == HostMemory::Pinned ? MemoryType::Pinned : MemoryType::Pageable;
}

CopyDescription description_of(Backend& backend, std::string_view label, const BlockView& block,
                               const Transfer& transfer) {
  const std::byte* const first =
      block.host + (transfer.box != nullptr ? transfer.box->to.offset : transfer.ranges.front().begin);
  const HostMemory memory = block.placement.host_memory;
  const bool pageable =
      memory == HostMemory::Pageable ||
      (memory == HostMemory::Unknown && backend.memory().locate(first).type == MemoryType::Pageable);
  const CopyForm form = transfer.replayed         ? CopyForm::Replay
                        : transfer.box != nullptr ? CopyForm::Box
                                                  : CopyForm::Plain;
  return {{label, current_site},
          direction_to(transfer.to),
          form,
          pageable,
          transfer.bytes,
          transfer.ranges.size() == 1 ? first : nullptr};
}

void look_for_unchanged(CopyMeter& meter, std::string_view label, const BlockView& block,
                        const Transfer& transfer, const StreamRef& stream) {
  const BoxCopy* const box = transfer.box;
  const auto upload_of = [&](const Range& range) {
    return Copy{block.device + range.begin, block.host + range.begin, range.size()};
  };
  const auto pieces = [&] {
    constexpr std::size_t most_ranges = 64;  // Each range costs a copy.
    std::vector<Copy> uploads;
    if ((box != nullptr ? box->shape.rows * box->shape.planes : transfer.ranges.size()) <= most_ranges)
      std::ranges::transform(ranges_of(transfer), std::back_inserter(uploads), upload_of);
    return uploads;
  };
  const Range bounds = box != nullptr ? Range{box->to.offset, end_of(box->to, box->shape)}
                                      : Range{transfer.ranges.front().begin, transfer.ranges.back().end};
  meter.before_upload(label, upload_of(bounds), transfer.bytes,
                      {Side::Device, block.placement.host_memory, block.placement.device_id}, stream,
                      std::cref(pieces));
}

/// Observes one copy between the sides of a block while that copy is being submitted.
class ObservedCopy final : public BlockObserver::Copying {
 public:
  ObservedCopy(const DiagnosticSinks& sinks, const BlockStatistics::Block& counted, CheckedBlock* checked,
               std::string_view label, const BlockView& block, const Transfer& transfer,
               const StreamRef& stream)
      : sinks_(sinks), counted_(counted), to_(transfer.to), bytes_(transfer.bytes) {
    if (!stream) sinks.copy_meter.measure_link(block.placement.device_id);
    if (transfer.to == Side::Device && !transfer.replayed)
      look_for_unchanged(sinks.copy_meter, label, block, transfer, stream);
    // A batch is measured as a whole.
    const CopyDescription copy =
        transfer.batched ? CopyDescription{} : description_of(sinks.backend, label, block, transfer);
    if (transfer.replayed) sinks.copy_meter.add_replayed(copy);
    if (checked != nullptr)
      checked_.emplace(*checked, transfer, description_of(sinks.backend, label, block, transfer).pageable,
                       stream);
    if (!transfer.batched && !transfer.replayed) {
      span_.emplace(sinks.timeline, transfer.to == Side::Device ? "to_device" : "to_host", label,
                    transfer.bytes, stream);
      or_warn("diagnostics", [&] { measured_ = sinks.copy_meter.begin(copy, stream); });
    }
  }

  // The copy is under way, so a failure here is only a warning.
  void submitted() override {
    if (measured_) measured_->submitted();
    span_.reset();
    or_warn("diagnostics", [&] {
      if (checked_) checked_->submitted();
      sinks_.reporter.statistics().add_sync(counted_, current_site, to_, bytes_);
    });
  }

 private:
  const DiagnosticSinks& sinks_;
  const BlockStatistics::Block& counted_;
  std::optional<CheckedCopy> checked_;
  Side to_;
  std::size_t bytes_;
  std::optional<TraceSpan> span_;
  std::unique_ptr<Copying> measured_;
};

class ObservedBlock final : public BlockObserver {
 public:
  ObservedBlock(const DiagnosticSinks& sinks, const BlockView& block, std::string_view label, CallSite site)
      : sinks_(sinks),
        label_(label),
        counted_(sinks.reporter.statistics().add_block({label, site}, memory_type_of(sinks.backend, block),
                                                       block.bytes, Registry::copies(block) == 2)) {}
  ObservedBlock(const ObservedBlock&) = delete;
  ObservedBlock& operator=(const ObservedBlock&) = delete;
  ~ObservedBlock() override {
    if (checked_) {
      checked_->skip_checks_at_release();
      checked_->release({});
    }
    const TraceSpan span(sinks_.timeline, "release", label_, counted_.bytes);
    sinks_.reporter.statistics().remove_block(counted_);
    // A batch needs all its blocks at once, and a host-only block is in none.
    if (counted_.has_mirror || counted_.type == MemoryType::Device) CopyStatistics::end_streak();
    trace_totals(sinks_);
  }

  void start_checks(const BlockView& block, BlockFlags flags, std::size_t front_margin, CallSite site) {
    checked_ =
        std::make_shared<CheckedBlock>(*sinks_.checker, block, flags, front_margin, label_, copy_of(site));
    checked_->attach(block);
  }

  BlockChecks* checks() const noexcept override { return checked_.get(); }

  void took(CallTime time) noexcept override {
    sinks_.reporter.statistics().add_time(counted_, time.own);
    record_waits(sinks_, time);
  }
  std::unique_ptr<Copying> copying(const BlockView& block, const Transfer& transfer,
                                   const StreamRef& stream) override {
    return std::make_unique<ObservedCopy>(sinks_, counted_, transfer.replayed ? nullptr : checked_.get(),
                                          label_, block, transfer, stream);
  }

  void mirror_attached(const BlockView& block) noexcept override {
    set_mirror(true);
    sinks_.copy_meter.measure_link(block.placement.device_id);
    if (checked_) or_warn("check mode", [&] { checked_->attach(block); });
  }
  void mirror_leaving(const BlockView& /*block*/, const StreamRef& last_use) noexcept override {
    set_mirror(false);
    if (checked_) checked_->detach_mirror(last_use);
  }

  bool ended(const ReleasedBlock& released, const StreamRef& last_use) noexcept override {
    const std::shared_ptr<CheckedBlock> checked = std::move(checked_);
    return checked && sinks_.checker->quarantine(checked, released, last_use);
  }

 private:
  void set_mirror(bool has_mirror) noexcept {
    sinks_.reporter.statistics().set_mirror(counted_, has_mirror);
    trace_totals(sinks_);
  }

  const DiagnosticSinks& sinks_;
  std::string label_;
  BlockStatistics::Block counted_;
  std::shared_ptr<CheckedBlock> checked_;
};

}  // namespace

void trace_totals(const DiagnosticSinks& sinks) noexcept {
  if (sinks.timeline == nullptr) return;
  sinks.timeline->add_memory_counters(
      sinks.reporter.statistics().live_bytes(),
      sinks.blocks.queries().reserved_bytes() + sinks.reporter.interception().live_bytes());
}

void record_waits(const DiagnosticSinks& sinks, CallTime time) noexcept {
  if (time.waited == Clock::duration::zero()) return;
  or_warn("diagnostics", [&] { sinks.reporter.waits().add(known_site({}), time); });
  sinks.reporter.copies().poll();
}

std::unique_ptr<BlockObserver> observe_block(const DiagnosticSinks& sinks, const BlockView& block,
                                             BlockFlags flags, std::size_t front_margin,
                                             std::string_view label, CallSite site) {
  auto observed = std::make_unique<ObservedBlock>(sinks, block, label, site);
  if (front_margin != 0) observed->start_checks(block, flags, front_margin, site);
  trace_totals(sinks);
  if (block.device != nullptr) sinks.copy_meter.measure_link(block.placement.device_id);
  return observed;
}

}  // namespace twinmem::detail
