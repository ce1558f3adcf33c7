#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <twinmem/export.hpp>
#include <twinmem/message_report.hpp>

#include "base/locks.hpp"

namespace twinmem::detail {

/// Sums times. Any thread may add to it.
class TotalTime {
 public:
  void add(std::chrono::nanoseconds time) noexcept {
    nanoseconds_.fetch_add(time.count(), std::memory_order_relaxed);
  }
  double seconds() const noexcept { return static_cast<double>(nanoseconds_.load()) / 1e9; }

 private:
  std::atomic<std::chrono::nanoseconds::rep> nanoseconds_ = 0;
};

/// Holds the counters behind `Report::messages`. Only finding a counter takes a lock, and a counter is never
/// removed, so the MPI library keeps its address. The class is thread-safe.
class TWINMEM_EXPORT MessageStatistics {
 public:
  /// Its members are those of `PeerReport`.
  struct Peer {
    WaitMeasure measure = WaitMeasure::Timed;
    std::atomic<std::size_t> bytes_sent = 0;
    TotalTime wait;
  };

  /// Its members are those of `MessageReport`.
  struct Operation {
    std::atomic<std::size_t> calls = 0;
    std::atomic<std::size_t> bytes_sent = 0;
    TotalTime in_calls, wait, collective_wait;
  };

  Operation& operation(std::string_view name, const SourceLine& site);
  /// `rank` is in `MPI_COMM_WORLD`, and `transport` must be a string literal.
  Peer& peer(const Operation& operation, int rank, std::string_view transport, WaitMeasure measure);

  /// The operation with the longest wait comes first.
  std::vector<MessageReport> rows() const;

 private:
  // One counter takes all operations beyond this many, and one of each operation takes all further peers.
  static constexpr std::size_t most_operations = 1024;
  static constexpr std::size_t most_peers = 16384;

  using Peers = std::map<std::pair<int, std::string_view>, Peer>;

  mutable Mutex<LockRank::Leaf> mutex_;
  std::map<std::pair<std::string, SourceLine>, Operation> operations_;
  std::map<const Operation*, Peers> peers_;
  std::size_t peer_count_ = 0;
};

}  // namespace twinmem::detail
