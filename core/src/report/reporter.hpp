#pragma once

#include <atomic>

#include <twinmem/report.hpp>

#include "report/accounts.hpp"
#include "tracking/residency.hpp"

namespace twinmem::detail {

/// Puts a `Report` together from the accounts, the pools and the totals. Thread-safe.
class Reporter {
 public:
  struct Sources {
    const PoolDirectory& pools;
    const Blocks& blocks;
    const MirrorCopier& mirror_copier;
    const Residency& residency;
  };

  explicit Reporter(const Sources& sources) : sources_(sources) {}

  Accounts& accounts() { return accounts_; }
  Stats totals() const;

  /// Unless the accounts have been `recorded`, it lists only the live blocks, by label.
  Report snapshot(bool recorded) const;
  /// To standard error. At exit, it prints only if `finalize` has not.
  void print(bool at_exit);

 private:
  std::vector<BlockReport> live_blocks_by_label() const;
  std::vector<PoolReport> pool_rows() const;

  Sources sources_;
  Accounts accounts_;
  std::atomic<bool> printed_ = false;
};

}  // namespace twinmem::detail
