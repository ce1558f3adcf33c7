#pragma once

#include <atomic>

#include <twinmem/report.hpp>

#include "report/accounts.hpp"
#include "tracking/mirrors.hpp"

namespace twinmem::detail {

/// Puts a `Report` together from the accounts, the pools and the totals. Thread-safe.
class Reporter {
 public:
  struct Sources {
    const PoolDirectory& pools;
    const Blocks& blocks;
    const Mirrors& mirrors;
  };

  explicit Reporter(const Sources& sources)
      : pools_(sources.pools), blocks_(sources.blocks), mirrors_(sources.mirrors) {}

  Accounts& accounts() { return accounts_; }

  /// Unless the accounts have been `recorded`, it lists only the live blocks, by label.
  Report snapshot(bool recorded) const;
  /// To standard error. At exit, it prints only if `finalize` has not.
  void print(bool at_exit);

 private:
  std::vector<BlockReport> live_blocks_by_label() const;
  std::vector<PoolReport> pool_rows() const;

  const PoolDirectory& pools_;
  const Blocks& blocks_;
  const Mirrors& mirrors_;
  Accounts accounts_;
  std::atomic<bool> printed_ = false;
};

}  // namespace twinmem::detail
