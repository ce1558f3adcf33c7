#pragma once

#include <twinmem/report.hpp>

#include "report/block_statistics.hpp"
#include "report/copy_statistics.hpp"
#include "report/interception_statistics.hpp"
#include "report/message_statistics.hpp"
#include "report/staging_statistics.hpp"
#include "report/unchanged_uploads.hpp"
#include "report/wait_statistics.hpp"
#include "tracking/residency.hpp"

namespace twinmem::detail {

/// Builds a `Report` from the statistics of the blocks, copies, waits and pools. The class is thread-safe.
class Reporter {
 public:
  struct Sources {
    const PoolDirectory& pools;
    const Blocks& blocks;
    const MirrorCopier& mirror_copier;
    const Residency& residency;
  };

  explicit Reporter(const Sources& sources) : sources_(sources) {}

  BlockStatistics& statistics() { return statistics_; }
  CopyStatistics& copies() { return copies_; }
  UnchangedUploads& unchanged_uploads() { return unchanged_uploads_; }
  WaitStatistics& waits() { return waits_; }
  InterceptionStatistics& interception() { return interception_; }
  StagingStatistics& staging() { return staging_; }
  MessageStatistics& messages() { return messages_; }
  Stats totals() const;

  /// Unless statistics have been `recorded`, the report lists only the live blocks, by label. The call makes
  /// no CUDA call.
  Report snapshot(bool recorded) const;
  /// Prints the report to standard error.
  void print() const;

 private:
  std::vector<BlockReport> live_blocks_by_label() const;
  std::vector<PoolReport> pool_rows() const;

  Sources sources_;
  BlockStatistics statistics_;
  CopyStatistics copies_;
  UnchangedUploads unchanged_uploads_;
  WaitStatistics waits_;
  InterceptionStatistics interception_;
  StagingStatistics staging_;
  MessageStatistics messages_;
};

}  // namespace twinmem::detail
