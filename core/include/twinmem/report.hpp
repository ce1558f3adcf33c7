// Declares the report, which says how much memory each label and source line has used and copied, how long
// that took, and what to change first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <twinmem/allocator.hpp>
#include <twinmem/message_report.hpp>
#include <twinmem/source_line.hpp>

namespace twinmem {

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
  /// For an intercepted allocation with no label, `callers` has the lines that led to `site`, innermost
  /// first.
  std::vector<SourceLine> callers = {};
  /// This many blocks have been allocated or adopted in all.
  std::size_t allocations = 0;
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

/// Classifies work that a program could avoid or make faster.
enum class Waste : std::uint8_t {
  UnchangedUploads,     ///< The device already had every byte of an upload.
  SmallCopies,          ///< One batch could replace a run of small copies.
  PageableCopies,       ///< Pinned memory would speed up large copies of pageable memory.
  RepeatedAllocations,  ///< One line allocates again what it has released before, as in a time loop.
  Waits                 ///< The host waits for the device, and could do its next work meanwhile.
};

/// Describes one kind of waste at one source line.
struct Finding {
  Waste waste;             ///< `waste` says what is wrong.
  std::string label;       ///< `label` names the first block on which the waste was seen, if any.
  SourceLine site;         ///< `site` is the line that made the calls.
  std::size_t copies = 0;  ///< `copies` counts the wasteful calls, or the compared ones of unchanged uploads.
  std::size_t bytes = 0;   ///< `bytes` is their total size.
  double seconds = 0;      ///< The calls that `evidence` describes took this long.
  double saved_seconds = 0;   ///< Following `advice` could save this much, as `evidence` explains.
  std::string evidence = {};  ///< `evidence` says what was measured, and how the saving follows from it.
  std::string advice = {};    ///< `advice` says what to change.
};

/// Says how much of one type of memory the blocks of one `BlockReport` held at one moment.
struct MemoryHolder {
  std::string label;                ///< `label` is empty if the blocks were given no label.
  SourceLine site;                  ///< `site` is the line that allocated or adopted the blocks.
  std::vector<SourceLine> callers;  ///< `callers` is that of the `BlockReport`.
  std::size_t bytes = 0;            ///< The blocks held this many bytes.
};

/// Gives the memory of one holder over time.
struct MemorySeries {
  MemoryHolder holder;             ///< `holder.bytes` is the highest value in `bytes`.
  std::vector<std::size_t> bytes;  ///< `bytes` has a value for each interval of the `MemoryReport`.
};

/// Describes the live blocks' use of one type of memory, on all devices together. A list of holders has the
/// largest first, and a last entry with the label "(others)" sums those for which it has no room.
struct MemoryReport {
  MemoryType type;             ///< The host's ordinary memory is `MemoryType::Pageable`.
  std::size_t live_bytes = 0;  ///< This much is in use now.
  std::size_t peak_bytes = 0;  ///< `peak_bytes` is the highest value that `live_bytes` has reached.
  double peak_seconds = 0;     ///< The peak was last reached this long after recording began.
  std::vector<MemoryHolder> at_peak = {};  ///< These held the memory at that moment.
  double interval_seconds = 0;             ///< The run is divided into at most 512 intervals of this length.
  /// Each interval is shown at the moment of its highest use, so the series add up to that use.
  std::vector<MemorySeries> series = {};
};

/// Describes the latest request for memory that failed.
struct OutOfMemoryReport {
  std::size_t failures = 0;            ///< This many requests have failed in all.
  double seconds = 0;                  ///< The request came this long after recording began.
  MemoryType type = MemoryType::Null;  ///< The request was for this type of memory.
  MemoryHolder request = {};           ///< `request` has the label, line and size of the request.
  std::string message = {};            ///< `message` is that of the exception, or names the driver's error.
  std::vector<MemoryHolder> holders = {};  ///< These held that type of memory then. The largest comes first.
};

/// Says between which memories a copy goes.
enum class CopyDirection : std::uint8_t {
  ToDevice,  ///< The copy goes from the host to a device.
  ToHost,    ///< The copy goes from a device to the host.
  OnDevice,  ///< Both addresses are in device memory.
  OnHost     ///< Both addresses are in host memory.
};

/// Says how a copy was submitted.
enum class CopyForm : std::uint8_t {
  Plain,  ///< One call copied one or more ranges of an array.
  Box,    ///< One call copied a box.
  Batch,  ///< Several regions went together, and count as one copy.
  Replay  ///< A launch of a `Graph` made the copy, which is not timed.
};

/// Describes the copies of one kind that one source line has made.
struct TransferReport {
  SourceLine site;          ///< `site` is the line that made the copies, or that a graph recorded.
  std::string label;        ///< `label` is that of the block, and is empty for a batch.
  CopyDirection direction;  ///< `direction` says where the bytes went.
  CopyForm form;            ///< `form` says how they were submitted.
  bool pageable = false;    ///< The host memory of a copy to or from a device was not pinned.
  CopyCount all = {};       ///< `all` counts every copy.
  /// `timed` counts the copies whose duration was measured. The host's clock times every blocking copy, and
  /// events time a sample of the asynchronous ones.
  CopyCount timed = {};
  double timed_seconds = 0;  ///< The timed copies took this long, so the speed is `timed.bytes` over this.
  double call_seconds = 0;   ///< The host spent this long in all the calls, but for waits for earlier work.
};

/// Gives the speed of pinned copies between the host and a device, as twinmem measured it in this run.
struct LinkReport {
  std::size_t bytes = 0;                  ///< The measured copies had this size.
  double to_device_bytes_per_second = 0;  ///< This is the speed of the fastest upload, without the latency.
  double to_host_bytes_per_second = 0;    ///< This is the speed of the fastest download, likewise.
  double latency_seconds = 0;             ///< A copy of one byte and the wait for it took this long.
};

/// Describes the host's waits for the device at one source line.
struct WaitReport {
  SourceLine site;        ///< `site` is the line whose calls waited.
  std::size_t waits = 0;  ///< This many calls waited.
  double seconds = 0;     ///< They waited this long.
  /// This sums, for each wait, the shorter of the wait and the thread's time until its next one. No more than
  /// that could have overlapped with the device's work.
  double overlap_seconds = 0;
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
  /// `recorded` is true if the report, the profile, the timeline or check mode is on, or `start_report` has
  /// been called. If it is false, the report lists only the live blocks, by label.
  bool recorded = false;
  /// `totals` is the result of `MemoryManager::stats`. Its live and peak figures also count the program's
  /// intercepted allocations.
  Stats totals = {};
  std::vector<BlockReport> blocks;              ///< The entry with the largest peak comes first.
  std::vector<PoolReport> pools;                ///< Both shared and named pools are listed.
  std::vector<Finding> findings;                ///< These `suggestions` are about copies, by their bytes.
  std::vector<StagingReport> staged;            ///< The MPI functions are in alphabetical order.
  std::vector<InterceptionReport> intercepted;  ///< Only the kinds of call that were made are listed.
  double seconds = 0;                           ///< Recording began this long ago.
  std::vector<Finding> suggestions = {};        ///< These say what to change. The largest saving comes first.
  std::vector<MemoryReport> memory = {};        ///< Only the types of memory that were used are listed.
  std::optional<OutOfMemoryReport> out_of_memory = {};  ///< It is empty unless a request has failed.
  std::vector<TransferReport> transfers = {};           ///< The entry with the most bytes comes first.
  std::optional<LinkReport> link = {};  ///< It is empty until twinmem has had a safe moment to measure it.
  std::vector<WaitReport> waits = {};   ///< The entry with the longest time comes first.
  std::vector<MessageReport> messages = {};  ///< Each plan and each kind of MPI call has an entry.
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
