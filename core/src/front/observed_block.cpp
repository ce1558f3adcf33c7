#include "front/observed_block.hpp"

#include "base/box_operations.hpp"
#include "base/warnings.hpp"
#include "check/watch.hpp"

namespace twinmem::detail {
namespace {

std::vector<Range> ranges_of(const Transfer& transfer) {
  if (transfer.box == nullptr) return {transfer.ranges.begin(), transfer.ranges.end()};
  return rows_of(*transfer.box);
}

void trace_memory(const Listeners& listeners) noexcept {
  if (listeners.timeline == nullptr) return;
  const Stats stats = listeners.blocks.stats();
  listeners.timeline->count_memory(stats.live_bytes, stats.reserved_bytes);
}

/// One copy between the sides of an observed block, while it is being submitted.
class ObservedCopy final : public BlockObserver::Copying {
 public:
  ObservedCopy(const Listeners& listeners, Accounts::Account& account, std::shared_ptr<Watch> watch,
               std::string_view label, const BlockView& block, const Transfer& transfer,
               const StreamRef& stream)
      : listeners_(listeners), account_(account), watch_(std::move(watch)), stream_(stream) {
    const std::byte* const first =
        block.host + (transfer.box != nullptr ? transfer.box->to.offset : transfer.ranges.front().begin);
    const HostMemory memory = block.placement.host_memory;
    const bool pageable = memory == HostMemory::Pageable ||
                          (memory == HostMemory::Unknown &&
                           listeners.backend.memory().locate(first).type == MemoryType::Pageable);
    copy_ = {transfer.to,    first,
             transfer.bytes, !transfer.batched && transfer.ranges.size() == 1,
             pageable,       copy_of(current_site)};
    if (watch_) {
      std::vector<Range> ranges = ranges_of(transfer);
      if (transfer.to == Side::Device) look_for_unchanged(block, ranges);
      id_ = watch_->begin_copy(transfer.to, std::move(ranges), !stream);
    }
    if (!transfer.batched && !transfer.replayed) {
      phase_.emplace(listeners.timeline, transfer.to == Side::Device ? "to_device" : "to_host", label,
                     transfer.bytes, stream);
    }
  }
  ObservedCopy(const ObservedCopy&) = delete;
  ObservedCopy& operator=(const ObservedCopy&) = delete;
  ~ObservedCopy() override {
    if (watch_) watch_->forget_copy(id_);
  }

  // The copy is under way, so nothing that fails here may fail it.
  void submitted() override {
    phase_.reset();
    or_warn("diagnostics", [&] {
      if (watch_) watch_->submit_copy(id_, stream_);
      watch_.reset();
      listeners_.accounts.copied(account_, copy_);
    });
  }

 private:
  void look_for_unchanged(const BlockView& block, std::span<const Range> ranges) {
    constexpr std::size_t most_ranges = 64;  // each costs a copy and a callback
    if (ranges.size() > most_ranges) return;
    std::vector<Copy> uploads;
    for (const Range& range : ranges)
      uploads.push_back({block.device + range.begin, block.host + range.begin, range.size()});
    listeners_.checker->painter().count_unchanged(
        uploads, block.placement.device_id, stream_,
        [&accounts = listeners_.accounts, &account = account_, copy = copy_](std::size_t bytes) {
          if (2 * bytes > copy.bytes) accounts.uploaded_unchanged(account, copy.site, bytes);
        });
  }

  const Listeners& listeners_;
  Accounts::Account& account_;
  std::shared_ptr<Watch> watch_;
  StreamRef stream_;
  Accounts::Copy copy_ = {};
  std::uint64_t id_ = 0;
  std::optional<Phase> phase_;
};

class ObservedBlock final : public BlockObserver {
 public:
  ObservedBlock(const Listeners& listeners, const BlockView& block, std::string_view label, CallSite site)
      : listeners_(listeners),
        label_(label),
        bytes_(Registry::copies(block) * block.bytes),
        account_(&listeners.accounts.open(label, copy_of(site), bytes_)) {}
  ObservedBlock(const ObservedBlock&) = delete;
  ObservedBlock& operator=(const ObservedBlock&) = delete;
  ~ObservedBlock() override {
    if (watch_) {
      watch_->abandon();
      watch_->release({});
    }
    listeners_.accounts.close(*account_, bytes_);
  }

  void watch(const BlockView& block, Marks marks, std::size_t lead, CallSite site) {
    watch_ = std::make_shared<Watch>(*listeners_.checker, block, marks, lead, label_, copy_of(site));
    watch_->attach(block);
  }

  BlockGuard* guard() const noexcept override { return watch_.get(); }

  void relabel(std::string_view label) override {
    label_ = label;
    Accounts::Account& account = listeners_.accounts.open(label, {}, bytes_);
    listeners_.accounts.close(*std::exchange(account_, &account), bytes_);
  }
  std::unique_ptr<Copying> copying(const BlockView& block, const Transfer& transfer,
                                   const StreamRef& stream) override {
    return std::make_unique<ObservedCopy>(listeners_, *account_, transfer.replayed ? nullptr : watch_, label_,
                                          block, transfer, stream);
  }

  void mirror_attached(const BlockView& block) noexcept override {
    set_bytes(2 * block.bytes);
    if (watch_) or_warn("check mode", [&] { watch_->attach(block); });
  }
  void mirror_leaving(const BlockView& block, const StreamRef& last_use) noexcept override {
    set_bytes(block.bytes);
    if (watch_) watch_->detach_mirror(last_use);
  }

  bool ended(const Remains& remains, const StreamRef& last_use) noexcept override {
    const Phase phase(listeners_.timeline, "release", label_, remains.block.bytes);
    trace_memory(listeners_);
    const std::shared_ptr<Watch> watch = std::move(watch_);
    return watch && listeners_.checker->hold(watch, remains, last_use);
  }

 private:
  void set_bytes(std::size_t bytes) noexcept {
    listeners_.accounts.resize(*account_, std::exchange(bytes_, bytes), bytes);
    trace_memory(listeners_);
  }

  const Listeners& listeners_;
  std::string label_;
  std::size_t bytes_;
  Accounts::Account* account_;
  std::shared_ptr<Watch> watch_;
};

}  // namespace

std::unique_ptr<BlockObserver> observe_block(const Listeners& listeners, const BlockView& block, Marks marks,
                                             std::size_t lead, std::string_view label, CallSite site) {
  auto observed = std::make_unique<ObservedBlock>(listeners, block, label, site);
  if (lead != 0) observed->watch(block, marks, lead, site);
  trace_memory(listeners);
  return observed;
}

}  // namespace twinmem::detail
