// Declares the report, which says how much memory each label and source line has used and copied.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <twinmem/allocator.hpp>

namespace twinmem {

/// Identifies a line of source, as `CallSite` does, but owns the file's name.
struct SourceLine {
  std::string file;  ///< `file` is empty if the line is unknown.
  int line = 0;      ///< Lines are numbered from 1.

  auto operator<=>(const SourceLine&) const = default;
};

/// Counts the copies between the sides of blocks, in one direction.
struct CopyCount {
  std::size_t copies = 0;  ///< `copies` is the number of copies.
  std::size_t bytes = 0;   ///< `bytes` is their total size.
};

/// Counts the copies that one source line has made of the blocks of a `BlockReport`.
struct SyncReport {
  SourceLine site;               ///< `site` is the line that made the copies.
  CopyCount to_device, to_host;  ///< Each direction has its own count.
};

/// Describes the blocks that have one label and were allocated or adopted at one source line.
struct BlockReport {
  /// `label` is empty if the blocks were given no label.
  std::string label;
  /// `site` is the line that allocated or adopted the blocks.
  SourceLine site;
  /// This many of the blocks have not been released. At the end of a program, they are its leaks.
  std::size_t live_blocks = 0;
  /// The live blocks have this many bytes. A block with a mirror counts twice, as it does in `Stats`.
  std::size_t live_bytes = 0;
  /// `peak_bytes` is the highest value that `live_bytes` has reached.
  std::size_t peak_bytes = 0;
  /// These count the copies of the blocks in each direction.
  CopyCount to_device, to_host;
  /// `syncs` divides the copies by the source line that made them.
  std::vector<SyncReport> syncs;
};

/// Describes one pool at the time of the report.
struct PoolReport {
  std::string label;  ///< `label` is empty for the shared pools.
  MemoryType type;    ///< The pool holds memory of this type.
  PoolUsage usage;    ///< `usage` says how much memory the pool holds.
  /// `fragmentation` is the share of the free memory that lies in gaps between live blocks, not counting the
  /// largest gap. It is zero for an empty pool.
  double fragmentation;
};

/// Classifies copies that a program could avoid or make faster.
enum class Waste : std::uint8_t {
  UnchangedUploads,  ///< The device already had the uploaded bytes. Only check mode finds this.
  SmallCopies,       ///< One batch could replace a run of small copies.
  PageableCopies     ///< Pinned memory would speed up large copies of pageable memory.
};

/// Describes one kind of waste at one source line.
struct Finding {
  Waste waste;             ///< `waste` says what is wrong with the copies.
  std::string label;       ///< `label` names the first block on which the waste was seen.
  SourceLine site;         ///< `site` is the line that made the copies.
  std::size_t copies = 0;  ///< `copies` is the number of wasteful copies.
  std::size_t bytes = 0;   ///< `bytes` is their total size.
};

/// Counts the device data that twinmem has staged for one MPI function.
struct StagingReport {
  std::string call;  ///< `call` is the function's name, such as "MPI_Isend".
  /// These count the buffers that were copied to the host before the call, and to the device after it.
  CopyCount to_host, to_device;
  /// `on_device` counts the buffers that were packed or unpacked without leaving the device.
  CopyCount on_device;
};

/// Counts one kind of the program's own CUDA calls, under `twinmem-run` or with `twinmem::interpose`.
struct InterceptionReport {
  /// `kind` is "device allocations", "pinned allocations" or "large pageable copies".
  std::string kind;
  std::size_t calls = 0;   ///< `calls` is the number of calls that succeeded.
  std::size_t served = 0;  ///< twinmem did the work of this many calls, and the driver did that of the rest.
  std::size_t bytes = 0;   ///< `bytes` is the total size of all calls.
  double seconds = 0;      ///< The calls took this long, not counting their waits for earlier work.
};

/// Describes the memory that one process has used and copied.
struct Report {
  /// `recorded` is false unless `Config::report` is set or `start_report` has been called. If it is false,
  /// the report lists only the live blocks, by label.
  bool recorded = false;
  /// `totals` is the result of `MemoryManager::stats`. Its live and peak figures also count the program's
  /// intercepted allocations.
  Stats totals = {};
  std::vector<BlockReport> blocks;              ///< The entry with the largest peak comes first.
  std::vector<PoolReport> pools;                ///< Both shared and named pools are listed.
  std::vector<Finding> findings;                ///< The finding with the most bytes comes first.
  std::vector<StagingReport> staged;            ///< The MPI functions are in alphabetical order.
  std::vector<InterceptionReport> intercepted;  ///< Only the kinds of call that were made are listed.
};

/// Starts recording allocations and copies for `report`, as `TWINMEM_REPORT=on` does, but without printing a
/// report at the end.
TWINMEM_EXPORT void start_report();
/// Returns a snapshot of the figures so far.
TWINMEM_EXPORT Report report();

/// Returns `report` as a table for people to read, with suggestions.
TWINMEM_EXPORT std::string to_table(const Report& report);
/// Returns `report` as JSON. Later releases keep its keys.
TWINMEM_EXPORT std::string to_json(const Report& report);

/// Summarises one figure over the ranks of a communicator. A rank that does not have the figure counts as
/// zero.
struct Spread {
  std::size_t min = 0;  ///< `min` is the lowest value of any rank.
  double mean = 0;      ///< `mean` is the average over all ranks.
  std::size_t max = 0;  ///< `max` is the highest value of any rank.
};

/// Summarises a `BlockReport` over the ranks of a communicator.
struct BlockSpread {
  std::string label;  ///< `label` is empty if the blocks were given no label.
  SourceLine site;    ///< `site` is the line that allocated or adopted the blocks.
  /// Each of these summarises the matching figure of `BlockReport`.
  Spread live_bytes, peak_bytes, copies_to_device, bytes_to_device, copies_to_host, bytes_to_host;
};

/// Summarises the reports of all ranks of a communicator. `mpi::report` returns it.
struct RanksReport {
  int ranks = 0;                    ///< `ranks` is the size of the communicator.
  Spread reserved_bytes;            ///< This summarises `Stats::reserved_bytes`.
  BlockSpread totals;               ///< This summarises each rank's total over all of its blocks.
  std::vector<BlockSpread> blocks;  ///< The entry with the largest peak comes first.
};

/// Returns `report` as a table for people to read.
TWINMEM_EXPORT std::string to_table(const RanksReport& report);
/// Returns `report` as JSON. Later releases keep its keys.
TWINMEM_EXPORT std::string to_json(const RanksReport& report);

}  // namespace twinmem
