#pragma once

#include <chrono>
#include <cstdint>

namespace twinmem::detail {

/// Tells the page of the job that this process belongs to from the page of an earlier run, with no MPI call.
class Job {
 public:
  /// A page begins with this mark of the job that has made it.
  struct Mark {
    std::uint64_t id = 0;      ///< It is a hash of the launcher's name for the job.
    std::int64_t made_at = 0;  ///< It is in milliseconds on the system clock.
  };

  /// Reads the launcher's variables, and the time at which this process started.
  Job();

  Mark new_mark() const;
  bool has_made(const Mark& mark) const;

 private:
  std::uint64_t id_ = 0;
  bool id_is_unique_ = false;
  std::chrono::system_clock::time_point process_start_;
};

}  // namespace twinmem::detail
