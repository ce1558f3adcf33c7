#include "report/block_statistics.hpp"

#include <algorithm>

#include "base/sizes.hpp"

namespace twinmem::detail {

BlockStatistics::Entry& BlockStatistics::add_block(std::string_view label, const SourceLine& site,
                                                   std::size_t bytes) {
  std::pair key(std::string(label), site);
  const std::scoped_lock lock(mutex_);
  if (entries_.size() >= most_entries && !entries_.contains(key)) key = {"(others)", {}};
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    Entry fresh;
    std::tie(fresh.totals_.label, fresh.totals_.site) = key;
    found = entries_.emplace(std::move(key), std::move(fresh)).first;
  }
  BlockReport& totals = found->second.totals_;
  ++totals.live_blocks;
  totals.live_bytes += bytes;
  totals.peak_bytes = std::max(totals.peak_bytes, totals.live_bytes);
  return found->second;
}

void BlockStatistics::resize_block(Entry& entry, std::size_t old_bytes, std::size_t new_bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  entry.totals_.live_bytes += new_bytes - old_bytes;
  entry.totals_.peak_bytes = std::max(entry.totals_.peak_bytes, entry.totals_.live_bytes);
}

void BlockStatistics::remove_block(Entry& entry, std::size_t bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  --entry.totals_.live_blocks;
  entry.totals_.live_bytes -= bytes;
}

void BlockStatistics::record_finding(Waste waste, const Entry& entry, const SourceLine& site,
                                     std::size_t copies, std::size_t bytes) {
  // The small copies of one source line are one finding, however many blocks they belong to.
  const std::tuple key(waste, site, waste == Waste::SmallCopies ? nullptr : &entry);
  if (findings_.size() >= most_entries && !findings_.contains(key)) return;
  Finding& finding = findings_.try_emplace(key, Finding{waste, entry.totals_.label, site}).first->second;
  finding.copies += copies;
  finding.bytes += bytes;
}

/// Reports a streak of 8 or more small copies by one thread in one direction. A streak ends at any other
/// copy, or when its first copy is repeated.
void BlockStatistics::detect_small_copies(const Entry& entry, const Copy& copy) {
  constexpr std::size_t worth_a_batch = 8;
  struct Streak {
    const Entry* entry = nullptr;
    Side to = {};
    const void* first = nullptr;
    std::size_t copies = 0;
    std::size_t bytes = 0;
  };
  thread_local Streak streak;
  const bool small = copy.alone && copy.bytes < 64 * kib;
  if (!small || copy.to != streak.to || copy.first == streak.first) streak = {};
  if (!small) return;
  if (streak.copies == 0) streak = {&entry, copy.to, copy.first};
  streak.bytes += copy.bytes;
  if (++streak.copies < worth_a_batch) return;
  record_finding(Waste::SmallCopies, *streak.entry, copy.site,
                 streak.copies == worth_a_batch ? worth_a_batch : 1, std::exchange(streak.bytes, 0));
}

void BlockStatistics::record_copy(Entry& entry, const Copy& copy) {
  const std::scoped_lock lock(mutex_);
  SyncReport& sync = entry.syncs_[copy.site];
  const bool up = copy.to == Side::Device;
  for (CopyCount* count :
       {up ? &sync.to_device : &sync.to_host, up ? &entry.totals_.to_device : &entry.totals_.to_host}) {
    ++count->copies;
    count->bytes += copy.bytes;
  }
  if (copy.pageable && copy.bytes >= mib)
    record_finding(Waste::PageableCopies, entry, copy.site, 1, copy.bytes);
  detect_small_copies(entry, copy);
}

void BlockStatistics::record_unchanged_upload(Entry& entry, const SourceLine& site, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  record_finding(Waste::UnchangedUploads, entry, site, 1, bytes);
}

void BlockStatistics::add_to(Report& report) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, entry] : entries_) {
    BlockReport& block = report.blocks.emplace_back(entry.totals_);
    for (const auto& [site, sync] : entry.syncs_) block.syncs.push_back({site, sync.to_device, sync.to_host});
  }
  for (const auto& [key, finding] : findings_) report.findings.push_back(finding);
}

}  // namespace twinmem::detail
