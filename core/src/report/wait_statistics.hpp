#pragma once

#include <map>
#include <thread>

#include <twinmem/report.hpp>

#include "base/locks.hpp"
#include "report/row_table.hpp"
#include "streams/call_timer.hpp"

namespace twinmem::detail {

/// Sums the host's waits for the device by source line. The class is thread-safe.
class WaitStatistics {
 public:
  /// Adds a call on this thread that waited for `time.waited`, and has just returned after `time.own` more.
  void add(CallSite site, CallTime time);

  /// Adds the waits, and suggestions for the long ones. `report.seconds` must be set.
  void add_to(Report& report) const;

 private:
  struct Figures {
    std::size_t waits = 0;
    Clock::duration time = {};
    Clock::duration overlap = {};
    Clock::duration most_overlap_of_a_thread = {};
  };
  /// Describes a thread's latest wait, whose overlap is known only when the next one begins.
  struct Latest {
    std::map<std::size_t, Clock::duration> overlap_by_row;  ///< It sums the thread's earlier waits.
    RowTable<Figures>::Row* row = nullptr;
    Clock::duration waited = {};
    Clock::time_point end;
  };

  mutable Mutex<LockRank::Leaf> mutex_;
  RowTable<Figures> rows_;
  std::map<std::thread::id, Latest> latest_;
};

}  // namespace twinmem::detail
