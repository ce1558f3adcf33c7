#include "diagnostics/diagnostics.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/permit.hpp"
#include "base/warnings.hpp"
#include "diagnostics/accounts.hpp"
#include "diagnostics/watch.hpp"

namespace twinmem::detail {
namespace {

std::size_t bytes_on_both_sides(const BlockView& block) { return Registry::copies(block) * block.bytes; }

std::vector<Range> ranges_of(const Transfer& transfer) {
  if (transfer.box == nullptr) return {transfer.ranges.begin(), transfer.ranges.end()};
  const BoxCopy box = simplified(*transfer.box);
  std::vector<Range> rows;
  for (std::size_t row = 0; row < box.shape.rows * box.shape.planes; ++row) {
    const std::size_t begin = box.to.offset + (row / box.shape.rows * box.to.plane_stride) +
                              (row % box.shape.rows * box.to.row_stride);
    rows.push_back({begin, begin + box.shape.row_bytes});
  }
  return rows;
}

}  // namespace

/// What diagnostics keep for one block.
class Diagnostics::Notes final : public BlockObserver {
 public:
  Notes(Diagnostics& owner, const BlockView& block, std::string_view label, CallSite site)
      : owner_(owner),
        label_(label),
        bytes_(bytes_on_both_sides(block)),
        account_(owner.accounts_->open(label, copy_of(site), bytes_)) {}
  Notes(const Notes&) = delete;
  Notes& operator=(const Notes&) = delete;
  ~Notes() override {
    if (watch_) {
      watch_->abandon();
      watch_->release({});
    }
    owner_.accounts_->close(account_, bytes_);
  }

  void watch(const BlockView& block, Marks marks, std::size_t lead, CallSite site) {
    watch_ = std::make_shared<Watch>(*owner_.checker_, block, marks, lead, label_, copy_of(site));
    watch_->attach(block);
  }

  BlockGuard* guard() const noexcept override { return watch_.get(); }
  std::unique_ptr<Copying> copying(const BlockView& block, const Transfer& transfer,
                                   const StreamRef& stream) override;

  void mirror_attached(const BlockView& block) noexcept override {
    set_bytes(2 * block.bytes);
    if (watch_) or_warn("check mode", [&] { watch_->attach(block); });
  }
  void mirror_leaving(const BlockView& block, const StreamRef& last_use) noexcept override {
    set_bytes(block.bytes);
    if (watch_) watch_->detach_mirror(last_use);
  }

  bool ended(const Remains& remains, const StreamRef& last_use) noexcept override {
    const Phase phase(owner_.timeline_, "release", label_, remains.block.bytes);
    owner_.count_memory();
    const std::shared_ptr<Watch> watch = std::move(watch_);
    return watch && owner_.checker_->hold(watch, remains, last_use);
  }

 private:
  friend class Ticket;

  void set_bytes(std::size_t bytes) noexcept {
    owner_.accounts_->resize(account_, std::exchange(bytes_, bytes), bytes);
    owner_.count_memory();
  }

  Diagnostics& owner_;
  std::string label_;
  std::size_t bytes_;
  Accounts::Account& account_;
  std::shared_ptr<Watch> watch_;
};

class Diagnostics::Ticket final : public BlockObserver::Copying {
 public:
  Ticket(const Notes& notes, const BlockView& block, const Transfer& transfer, const StreamRef& stream)
      : accounts_(*notes.owner_.accounts_), account_(notes.account_), watch_(notes.watch_), stream_(stream) {
    Diagnostics& owner = notes.owner_;
    const std::byte* const first =
        block.host + (transfer.box != nullptr ? transfer.box->to.offset : transfer.ranges.front().begin);
    const HostMemory memory = block.placement.host_memory;
    const bool pageable = memory == HostMemory::Pageable ||
                          (memory == HostMemory::Unknown &&
                           owner.streams_.backend().locate(first).type == MemoryType::Pageable);
    copy_ = {transfer.to,    first,
             transfer.bytes, !transfer.batched && transfer.ranges.size() == 1,
             pageable,       copy_of(current_site)};
    if (watch_) {
      std::vector<Range> ranges = ranges_of(transfer);
      if (transfer.to == Side::Device) look_for_unchanged(owner, block, ranges);
      id_ = watch_->begin_copy(transfer.to, std::move(ranges), !stream);
    }
    if (!transfer.batched) {
      phase_.emplace(owner.timeline_, transfer.to == Side::Device ? "to_device" : "to_host", notes.label_,
                     transfer.bytes, stream);
    }
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() override {
    if (watch_) watch_->forget_copy(id_);
  }

  // The copy is under way, so nothing that fails here may fail it.
  void submitted() override {
    phase_.reset();
    or_warn("diagnostics", [&] {
      if (watch_) watch_->submit_copy(id_, stream_);
      watch_.reset();
      accounts_.copied(account_, copy_);
    });
  }

 private:
  void look_for_unchanged(Diagnostics& owner, const BlockView& block, std::span<const Range> ranges) {
    constexpr std::size_t most_ranges = 64;  // each costs a copy and a callback
    if (ranges.size() > most_ranges) return;
    std::vector<Copy> uploads;
    for (const Range& range : ranges)
      uploads.push_back({block.device + range.begin, block.host + range.begin, range.size()});
    owner.checker_->painter().count_unchanged(
        uploads, block.placement.device_id, stream_,
        [&accounts = accounts_, &account = account_, copy = copy_](std::size_t bytes) {
          if (2 * bytes > copy.bytes) accounts.uploaded_unchanged(account, copy.site, bytes);
        });
  }

  Accounts& accounts_;
  Accounts::Account& account_;
  std::shared_ptr<Watch> watch_;
  StreamRef stream_;
  Accounts::Copy copy_ = {};
  std::uint64_t id_ = 0;
  std::optional<Phase> phase_;
};

std::unique_ptr<BlockObserver::Copying> Diagnostics::Notes::copying(const BlockView& block,
                                                                    const Transfer& transfer,
                                                                    const StreamRef& stream) {
  return std::make_unique<Ticket>(*this, block, transfer, stream);
}

Diagnostics::Diagnostics(const Config& config, Streams& streams, Pools& pools, Blocks& blocks, Copier& copier,
                         Mirrors& mirrors, Timeline* timeline)
    : config_(config),
      streams_(streams),
      pools_(pools),
      blocks_(blocks),
      mirrors_(mirrors),
      timeline_(timeline),
      accounts_(std::make_unique<Accounts>()),

      process_(getpid()) {
  if (config.check) checker_ = std::make_unique<Checker>(streams, pools, blocks, copier);
  if (config.check || config.report || timeline != nullptr) {
    on_ = true;
    blocks.report_to(*this);
  }
}

Diagnostics::~Diagnostics() = default;

void Diagnostics::run_permitted(const std::function<void()>& work) {
  const Permit permit;
  if (checker_) checker_->open_pending();
  work();
}

void Diagnostics::start_report() {
  if (!on_.exchange(true)) blocks_.report_to(*this);
}

void Diagnostics::count_memory() noexcept {
  if (timeline_ == nullptr) return;
  const Stats stats = blocks_.stats();
  timeline_->count_memory(stats.live_bytes, stats.reserved_bytes);
}

std::unique_ptr<BlockObserver> Diagnostics::observe(const BlockView& block, Marks marks, std::size_t lead,
                                                    std::string_view label, CallSite site) {
  auto notes = std::make_unique<Notes>(*this, block, label, site);
  if (lead != 0) notes->watch(block, marks, lead, site);
  count_memory();
  return notes;
}

std::string Diagnostics::describe_released(const void* ptr) {
  return checker_ ? checker_->describe_released(ptr) : "";
}

void Diagnostics::flush_released() noexcept {
  if (checker_) checker_->flush_released();
}

Report Diagnostics::report() {
  if (checker_) streams_.wait_all();  // uploads are compared in stream order
  return snapshot();
}

Report Diagnostics::snapshot() {
  Report report;
  report.recorded = on();
  report.totals = blocks_.stats();
  mirrors_.add_counts(report.totals);
  if (report.recorded) {
    accounts_->fill(report);
  } else {
    std::map<std::string, BlockReport, std::less<>> by_label;
    blocks_.list([&](const BlockView& block) {
      BlockReport& row = by_label[std::string(Registry::label(block))];
      ++row.live_blocks;
      row.peak_bytes = row.live_bytes += bytes_on_both_sides(block);
      return false;
    });
    for (auto& [label, row] : by_label) report.blocks.emplace_back(std::move(row)).label = label;
  }
  std::ranges::sort(report.blocks, [](const BlockReport& a, const BlockReport& b) {
    return std::tie(b.peak_bytes, a.label, a.site) < std::tie(a.peak_bytes, b.label, b.site);
  });
  std::ranges::sort(report.findings, [](const Finding& a, const Finding& b) {
    return std::tie(b.bytes, a.waste, a.site) < std::tie(a.bytes, b.waste, b.site);
  });

  const Pools::Lock lock = pools_.lock();
  pools_.for_each_set([&](const PoolSet& set) {
    for (const MemoryType type :
         {MemoryType::Device, MemoryType::Pinned, MemoryType::Pageable, MemoryType::Unified}) {
      const PoolUsage usage = set.usage(type);
      const double largest_share = static_cast<double>(usage.largest_free_bytes) /
                                   static_cast<double>(std::max<std::size_t>(usage.free_bytes, 1));
      if (usage.reserved_bytes != 0)
        report.pools.push_back({set.name(), type, usage, usage.free_bytes == 0 ? 0 : 1 - largest_share});
    }
  });
  return report;
}

void Diagnostics::wrap_up(bool at_exit) noexcept {
  if (getpid() != process_) return;  // a child of fork has none of the pinned memory
  or_warn("diagnostics", [&] {
    if (!at_exit || config_.pool) flush_released();  // without pools, that waits for the device
    if (checker_) checker_->inspect_all(!at_exit);
    if (config_.report && !(printed_.exchange(true) && at_exit)) {
      const Launch launch = launch_from_environment();
      fmt::print(stderr, "twinmem: report{}\n{}",
                 launch.ranks > 1 ? fmt::format(" of rank {}", launch.rank) : "", to_table(snapshot()));
    }
  });
  if (timeline_ != nullptr) timeline_->flush();
}

}  // namespace twinmem::detail
