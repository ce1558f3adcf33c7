#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include <twinmem/report.hpp>

#include "base/locks.hpp"

namespace twinmem::detail {

/// Counts the memory and the copies of blocks for the report, and finds wasteful copies. The class is
/// thread-safe, and never waits while it holds its lock.
class BlockStatistics {
 public:
  /// Sums the blocks that have one label and come from one source line. An entry is never removed.
  class Entry {
   private:
    friend class BlockStatistics;
    BlockReport totals_;
    std::map<SourceLine, SyncReport> syncs_;
  };

  struct Copy {
    Side to;
    const void* first;
    std::size_t bytes;
    bool alone;  ///< It is true for a single range that a call of its own copies.
    bool pageable;
    SourceLine site;
  };

  Entry& add_block(std::string_view label, const SourceLine& site, std::size_t bytes);
  /// Records that a block has gained or lost its mirror.
  void resize_block(Entry& entry, std::size_t old_bytes, std::size_t new_bytes) noexcept;
  void remove_block(Entry& entry, std::size_t bytes) noexcept;

  void record_copy(Entry& entry, const Copy& copy);
  void record_unchanged_upload(Entry& entry, const SourceLine& site, std::size_t bytes);

  /// Adds the blocks and the findings to a report.
  void add_to(Report& report) const;

 private:
  /// A long run may make up new labels at every step, so one entry takes all blocks beyond this many.
  static constexpr std::size_t most_entries = 4096;

  void record_finding(Waste waste, const Entry& entry, const SourceLine& site, std::size_t copies,
                      std::size_t bytes);
  void detect_small_copies(const Entry& entry, const Copy& copy);

  mutable Mutex<LockRank::Leaf> mutex_;
  std::map<std::pair<std::string, SourceLine>, Entry> entries_;
  std::map<std::tuple<Waste, SourceLine, const Entry*>, Finding> findings_;
};

}  // namespace twinmem::detail
