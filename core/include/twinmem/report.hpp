// Where the bytes went.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <twinmem/allocator.hpp>

namespace twinmem {

/// A `CallSite` that owns its text.
struct SourceLine {
  std::string file;  ///< empty if unknown
  int line = 0;      ///< from 1

  auto operator<=>(const SourceLine&) const = default;
};

/// Copies between mirrors, in one direction.
struct CopyCount {
  std::size_t copies = 0;  ///< how many
  std::size_t bytes = 0;   ///< in all
};

/// The copies that one line made of some blocks.
struct SyncReport {
  SourceLine site;               ///< of the call that copied
  CopyCount to_device, to_host;  ///< in each direction
};

/// The blocks of one label that one line made.
struct BlockReport {
  std::string label;              ///< empty if they were given none
  SourceLine site;                ///< of the call that made them
  std::size_t live_blocks = 0;    ///< once a program has released all it should, its leaks
  std::size_t live_bytes = 0;     ///< counting each distinct copy, as `Stats` does
  std::size_t peak_bytes = 0;     ///< the most that was live at once
  CopyCount to_device, to_host;   ///< in each direction
  std::vector<SyncReport> syncs;  ///< the same copies, by the line that made them
};

/// One pool.
struct PoolReport {
  std::string label;  ///< empty for the shared pools
  MemoryType type;    ///< of its memory
  PoolUsage usage;    ///< at the time of the report
  /// The share of free memory that lies in holes between live blocks, other than the largest. Zero for an
  /// empty pool.
  double fragmentation;
};

/// Copies that a program could avoid, or make faster.
enum class Waste : std::uint8_t {
  UnchangedUploads,  ///< the device had those bytes already; found only in check mode
  SmallCopies,       ///< runs of them, which one batch could replace
  PageableCopies     ///< large ones, which pinned memory would speed up
};

/// One kind of waste at one line.
struct Finding {
  Waste waste;             ///< which kind
  std::string label;       ///< of the first block that it was seen on
  SourceLine site;         ///< of the call that copied
  std::size_t copies = 0;  ///< how many were wasteful
  std::size_t bytes = 0;   ///< in those
};

/// Where one process's bytes went.
struct Report {
  /// False if neither the setting nor `start_report` came first. It then has only what is live, by label.
  bool recorded = false;
  Stats totals = {};                ///< as `MemoryManager::stats` gives them
  std::vector<BlockReport> blocks;  ///< the largest peak first
  std::vector<PoolReport> pools;    ///< shared and named
  std::vector<Finding> findings;    ///< the most bytes first
};

/// Starts keeping what a report needs, as `TWINMEM_REPORT` does, but prints nothing.
TWINMEM_EXPORT void start_report();
/// A copy of the figures so far.
TWINMEM_EXPORT Report report();

/// Text for people, with suggestions.
TWINMEM_EXPORT std::string to_table(const Report& report);
/// Text for programs. Later releases keep its keys.
TWINMEM_EXPORT std::string to_json(const Report& report);

/// A figure over ranks. One that lacks the row counts as zero.
struct Spread {
  std::size_t min = 0;  ///< of any rank
  double mean = 0;      ///< over all ranks
  std::size_t max = 0;  ///< of any rank
};

/// A `BlockReport` over ranks.
struct BlockSpread {
  std::string label;  ///< empty if they were given none
  SourceLine site;    ///< of the call that made them
  /// The figures of `BlockReport`.
  Spread live_bytes, peak_bytes, copies_to_device, bytes_to_device, copies_to_host, bytes_to_host;
};

/// What `mpi::report` gives.
struct RanksReport {
  int ranks = 0;                    ///< the communicator's size
  Spread reserved_bytes;            ///< held from the driver and the OS
  BlockSpread totals;               ///< of each rank's blocks together
  std::vector<BlockSpread> blocks;  ///< the largest peak first
};

/// Text for people.
TWINMEM_EXPORT std::string to_table(const RanksReport& report);
/// Text for programs. Later releases keep its keys.
TWINMEM_EXPORT std::string to_json(const RanksReport& report);

}  // namespace twinmem
