#include "report/reporter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/settings.hpp"

namespace twinmem::detail {

std::vector<BlockReport> Reporter::live_blocks_by_label() const {
  std::map<std::string, BlockReport, std::less<>> by_label;
  sources_.blocks.queries().list([&](const BlockView& block) {
    BlockReport& row = by_label[std::string(Registry::label(block))];
    ++row.live_blocks;
    row.peak_bytes = row.live_bytes += Registry::copies(block) * block.bytes;
    return false;
  });
  std::vector<BlockReport> rows;
  rows.reserve(by_label.size());
  for (auto& [label, row] : by_label) rows.emplace_back(std::move(row)).label = label;
  return rows;
}

std::vector<PoolReport> Reporter::pool_rows() const {
  std::vector<PoolReport> rows;
  const AllocatorLock lock = sources_.pools.lock();
  sources_.pools.for_each_set([&](const PoolSet& set) {
    for (const MemoryType type :
         {MemoryType::Device, MemoryType::Pinned, MemoryType::Pageable, MemoryType::Unified}) {
      const Usage usage = set.usage(type);
      if (usage.counts.reserved_bytes != 0)
        rows.push_back({set.name(), type, usage.counts, usage.fragmentation()});
    }
  });
  return rows;
}

Stats Reporter::totals() const {
  Stats stats = sources_.blocks.queries().stats();
  stats.bytes_to_device = sources_.mirror_copier.bytes_copied_to(Side::Device);
  stats.bytes_to_host = sources_.mirror_copier.bytes_copied_to(Side::Host);
  stats.evictions = sources_.residency.evictions();
  return stats;
}

Report Reporter::snapshot(bool recorded) const {
  Report report;
  report.recorded = recorded;
  report.totals = totals();
  if (recorded) {
    statistics_.add_to(report);
    copies_.add_to(report);
    unchanged_uploads_.add_to(report);
    waits_.add_to(report);
    interception_.add_to(report);
    // The registry's peak lacks the program's intercepted allocations.
    if (!report.intercepted.empty())
      report.totals.peak_bytes = std::max(report.totals.peak_bytes, statistics_.peak_bytes());
    report.staged = staging_.rows();
    report.messages = messages_.rows();
  } else {
    report.blocks = live_blocks_by_label();
  }
  std::ranges::sort(report.blocks, [](const BlockReport& a, const BlockReport& b) {
    return std::tie(b.peak_bytes, a.label, a.site) < std::tie(a.peak_bytes, b.label, b.site);
  });
  for (Finding& finding : report.suggestions) {
    if (finding.saved_seconds <= report.seconds) continue;
    finding.saved_seconds = report.seconds;
    finding.evidence +=
        " Several threads or streams spent that time at once, so the run's length is the limit.";
  }
  std::ranges::sort(report.suggestions, std::greater<>(),
                    [](const Finding& each) { return std::pair(each.saved_seconds, each.seconds); });
  std::ranges::copy_if(report.suggestions, std::back_inserter(report.findings),
                       [](const Finding& each) { return each.waste <= Waste::PageableCopies; });
  std::ranges::sort(report.findings, [](const Finding& a, const Finding& b) {
    return std::tie(b.bytes, a.waste, a.site) < std::tie(a.bytes, b.waste, b.site);
  });
  report.pools = pool_rows();
  return report;
}

void Reporter::print() const {
  const LauncherRank launch = rank_from_environment();
  fmt::print(stderr, "twinmem: report{}\n{}", launch.ranks > 1 ? fmt::format(" of rank {}", launch.rank) : "",
             to_table(snapshot(true)));
}

}  // namespace twinmem::detail
