#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string_view>

#include <twinmem/report.hpp>

#include "base/locks.hpp"
#include "base/out_of_memory.hpp"
#include "report/memory_history.hpp"
#include "report/row_table.hpp"
#include "streams/call_timer.hpp"

namespace twinmem::detail {

/// Counts the memory, the allocations and the syncs of blocks for the report. The program's intercepted
/// allocations count as blocks. The class is thread-safe, and never waits while it holds its lock.
class BlockStatistics {
 public:
  /// Sums the blocks that have one origin.
  struct Figures {
    std::size_t allocations = 0;
    std::size_t live_blocks = 0, peak_blocks = 0;
    std::size_t live_bytes = 0, peak_bytes = 0;
    /// An allocation is a repeat if it follows a release, and so does not raise `peak_blocks`.
    std::size_t repeats = 0, repeated_bytes = 0;
    Clock::duration repeat_time = {};  ///< The repeats, and the releases of their blocks, took this long.
    std::map<SourceLine, SyncReport> syncs;
  };

  /// Stands for one live block. Only `BlockStatistics` uses its members.
  struct Block {
    RowTable<Figures>::Row* row = nullptr;
    MemoryType type = MemoryType::Null;  ///< It is that of the host side, if the block has one.
    std::size_t bytes = 0;
    bool has_mirror = false;
    bool is_repeat = false;
    Clock::duration time = {};  ///< This much of its row's `repeat_time` belongs to the block.
  };

  /// Makes times count from now.
  void start();

  Block add_block(const Origin& origin, MemoryType type, std::size_t bytes, bool has_mirror);
  /// Adds the time that the block's allocation or release took.
  void add_time(Block& block, Clock::duration time) noexcept;
  void set_mirror(Block& block, bool has_mirror) noexcept;
  /// Counts the block as if it had been allocated with that label.
  void relabel(Block& block, std::string_view label);
  void remove_block(const Block& block) noexcept;
  /// The text stays valid as long as this object.
  std::string_view label_of(const Block& block) const;

  void add_sync(const Block& block, CallSite site, Side to, std::size_t bytes);
  /// Returns true for the first failure at a line, for up to 64 lines.
  bool add_failure(const Origin& origin, MemoryType type, std::size_t bytes, std::string_view message);

  // These two count all types of memory together.
  std::size_t live_bytes() const;
  std::size_t peak_bytes() const;

  /// Adds the run's length, the blocks, the memory over time, the latest failure and the suggestions about
  /// allocations.
  void add_to(Report& report) const;

 private:
  using Row = RowTable<Figures>::Row;

  static constexpr std::array memory_types = {MemoryType::Device, MemoryType::Pinned, MemoryType::Pageable,
                                              MemoryType::Unified};

  // These functions need the lock.
  double now() const { return in_seconds(Clock::now() - start_); }
  static std::size_t position_of(MemoryType type);
  Row& row_of(const Origin& origin);
  void enter(Block& block) noexcept;
  void leave(const Block& block) noexcept;
  void add_bytes(Row& row, MemoryType type, std::size_t bytes) noexcept;
  void remove_bytes(Row& row, MemoryType type, std::size_t bytes) noexcept;

  mutable Mutex<LockRank::Leaf> mutex_;
  Clock::time_point start_;
  RowTable<Figures> rows_;
  std::array<MemoryHistory, memory_types.size()> histories_;
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
  std::optional<OutOfMemoryReport> failure_;  // Its holders are in `histories_`.
  std::set<SourceLine> failed_lines_;
};

}  // namespace twinmem::detail
