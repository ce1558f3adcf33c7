// Where the bytes went.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <twinmem/allocator.hpp>

namespace twinmem {

struct SourceLine {
  std::string file;  ///< empty if unknown
  int line = 0;

  auto operator<=>(const SourceLine&) const = default;
};

/// Copies between mirrors, in one direction.
struct CopyCount {
  std::size_t copies = 0;
  std::size_t bytes = 0;
};

/// The copies that one line made of some blocks.
struct SyncReport {
  SourceLine site;
  CopyCount to_device, to_host;
};

/// The blocks of one label that one line made.
struct BlockReport {
  std::string label;
  SourceLine site;
  std::size_t live_blocks = 0;  ///< once a program has released all it should, its leaks
  std::size_t live_bytes = 0;   ///< counting each distinct copy, as `Stats` does
  std::size_t peak_bytes = 0;
  CopyCount to_device, to_host;
  std::vector<SyncReport> syncs;
};

struct PoolReport {
  std::string label;  ///< empty for the shared pools
  MemoryType type;
  PoolUsage usage;
  /// The share of free memory that lies in holes between live blocks, other than the largest. Zero for an
  /// empty pool.
  double fragmentation;
};

enum class Waste : std::uint8_t {
  UnchangedUploads,  ///< the device had those bytes already; found only in check mode
  SmallCopies,       ///< runs of them, which one batch could replace
  PageableCopies     ///< large ones, which pinned memory would speed up
};

struct Finding {
  Waste waste;
  std::string label;  ///< of the first block that it was seen on
  SourceLine site;
  std::size_t copies = 0;
  std::size_t bytes = 0;
};

struct Report {
  /// False if neither the setting nor `start_report` came first. It then has only what is live, by label.
  bool recorded = false;
  Stats totals = {};
  std::vector<BlockReport> blocks;  ///< the largest peak first
  std::vector<PoolReport> pools;
  std::vector<Finding> findings;  ///< the most bytes first
};

/// Starts keeping what a report needs, as `TWINMEM_REPORT` does, but prints nothing.
TWINMEM_EXPORT void start_report();
TWINMEM_EXPORT Report report();

TWINMEM_EXPORT std::string to_table(const Report& report);
TWINMEM_EXPORT std::string to_json(const Report& report);

/// A figure over ranks. One that lacks the row counts as zero.
struct Spread {
  std::size_t min = 0;
  double mean = 0;
  std::size_t max = 0;
};

struct BlockSpread {
  std::string label;
  SourceLine site;
  Spread live_bytes, peak_bytes, copies_to_device, bytes_to_device, copies_to_host, bytes_to_host;
};

/// What `mpi::report` gives.
struct RanksReport {
  int ranks = 0;
  Spread reserved_bytes;
  BlockSpread totals;
  std::vector<BlockSpread> blocks;  ///< the largest peak first
};

TWINMEM_EXPORT std::string to_table(const RanksReport& report);
TWINMEM_EXPORT std::string to_json(const RanksReport& report);

}  // namespace twinmem
