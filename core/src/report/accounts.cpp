#include "report/accounts.hpp"

#include <algorithm>

#include "base/sizes.hpp"

namespace twinmem::detail {

Accounts::Account& Accounts::open(std::string_view label, const SourceLine& site, std::size_t bytes) {
  std::pair key(std::string(label), site);
  const std::scoped_lock lock(mutex_);
  if (accounts_.size() >= most_entries && !accounts_.contains(key)) key = {"(others)", {}};
  auto found = accounts_.find(key);
  if (found == accounts_.end()) {
    Account fresh;
    std::tie(fresh.totals_.label, fresh.totals_.site) = key;
    found = accounts_.emplace(std::move(key), std::move(fresh)).first;
  }
  BlockReport& totals = found->second.totals_;
  ++totals.live_blocks;
  totals.live_bytes += bytes;
  totals.peak_bytes = std::max(totals.peak_bytes, totals.live_bytes);
  return found->second;
}

void Accounts::resize(Account& account, std::size_t old_bytes, std::size_t new_bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  account.totals_.live_bytes += new_bytes - old_bytes;
  account.totals_.peak_bytes = std::max(account.totals_.peak_bytes, account.totals_.live_bytes);
}

void Accounts::close(Account& account, std::size_t bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  --account.totals_.live_blocks;
  account.totals_.live_bytes -= bytes;
}

void Accounts::note(Waste waste, const Account& account, const SourceLine& site, std::size_t copies,
                    std::size_t bytes) {
  // One line's small copies are one finding, however many blocks they are of.
  const std::tuple key(waste, site, waste == Waste::SmallCopies ? nullptr : &account);
  if (findings_.size() >= most_entries && !findings_.contains(key)) return;
  Finding& finding = findings_.try_emplace(key, Finding{waste, account.totals_.label, site}).first->second;
  finding.copies += copies;
  finding.bytes += bytes;
}

/// A streak is one thread's small copies in one direction, until another copy comes between or the first is
/// repeated.
void Accounts::follow_streak(const Account& account, const Copy& copy) {
  constexpr std::size_t worth_a_batch = 8;
  struct Streak {
    const Account* account = nullptr;
    Side to = {};
    const void* first = nullptr;
    std::size_t copies = 0;
    std::size_t bytes = 0;
  };
  thread_local Streak streak;
  const bool small = copy.alone && copy.bytes < 64 * kib;
  if (!small || copy.to != streak.to || copy.first == streak.first) streak = {};
  if (!small) return;
  if (streak.copies == 0) streak = {&account, copy.to, copy.first};
  streak.bytes += copy.bytes;
  if (++streak.copies < worth_a_batch) return;
  note(Waste::SmallCopies, *streak.account, copy.site, streak.copies == worth_a_batch ? worth_a_batch : 1,
       std::exchange(streak.bytes, 0));
}

void Accounts::copied(Account& account, const Copy& copy) {
  const std::scoped_lock lock(mutex_);
  SyncReport& sync = account.syncs_[copy.site];
  const bool up = copy.to == Side::Device;
  for (CopyCount* count :
       {up ? &sync.to_device : &sync.to_host, up ? &account.totals_.to_device : &account.totals_.to_host}) {
    ++count->copies;
    count->bytes += copy.bytes;
  }
  if (copy.pageable && copy.bytes >= mib) note(Waste::PageableCopies, account, copy.site, 1, copy.bytes);
  follow_streak(account, copy);
}

void Accounts::uploaded_unchanged(Account& account, const SourceLine& site, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  note(Waste::UnchangedUploads, account, site, 1, bytes);
}

void Accounts::fill(Report& report) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, account] : accounts_) {
    BlockReport& block = report.blocks.emplace_back(account.totals_);
    for (const auto& [site, sync] : account.syncs_)
      block.syncs.push_back({site, sync.to_device, sync.to_host});
  }
  for (const auto& entry : findings_) report.findings.push_back(entry.second);
}

}  // namespace twinmem::detail
