// Declares the part of the report that says what halos and MPI messages have cost.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <twinmem/source_line.hpp>

namespace twinmem {

/// Says how the time spent waiting for one peer was measured.
enum class WaitMeasure : std::uint8_t {
  Timed,     ///< A thread polled for the peer's message, and timed that.
  Sampled,   ///< A stream waited for the peer's stream, and a thread looked every 5 ms.
  HostOnly,  ///< The wait for the peer's host was timed, and a stream's wait for the peer's stream was not.
  None       ///< The transport does not show which peer is awaited, so only the total is known.
};

/// Describes the messages between this rank and one peer, over one transport.
struct PeerReport {
  /// `rank` is the peer's rank in `MPI_COMM_WORLD`. It is -1 in a row that sums the peers beyond the first
  /// 16,384 of the report, and those outside `MPI_COMM_WORLD`.
  int rank = 0;
  /// `transport` is a transport's name as the manual spells it, or "MPI" for a buffer that MPI took as it is.
  std::string transport;
  std::size_t bytes_sent = 0;  ///< The peer's own report has the bytes that came from it.
  /// This rank waited this long for the peer. A wait for several peers at once counts for each of them.
  double wait_seconds = 0;
  WaitMeasure measure = WaitMeasure::Timed;  ///< `measure` says how `wait_seconds` was found.
};

/// Describes one kind of call of the plans that one source line has made, or all calls of one MPI function.
struct MessageReport {
  /// `operation` is a name such as "HaloPlan", "HaloPlan::bind", "isend" or "MPI_Waitall".
  std::string operation;
  SourceLine site;             ///< `site` is the line that made the plan. It is empty for a function.
  std::size_t calls = 0;       ///< `calls` counts a plan's rounds, or a function's calls.
  std::size_t bytes_sent = 0;  ///< A collective MPI call counts the size of this rank's input.
  /// The calling thread spent this long in the calls. That includes its waits for its own earlier kernels.
  double call_seconds = 0;
  /// Messages from other ranks were awaited for this long. In a bound exchange it is the stream that waits,
  /// and it may run other work between `start` and `finish`.
  double wait_seconds = 0;
  /// This part of `wait_seconds` was spent on no one peer, as in a collective call.
  double collective_wait_seconds = 0;
  std::vector<PeerReport> peers;  ///< The peer with the longest wait comes first.
};

}  // namespace twinmem
