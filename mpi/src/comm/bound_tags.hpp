#pragma once

#include <cstdint>
#include <mutex>
#include <set>

namespace twinmem::mpi::detail {

/// Assigns tags to the bound exchanges that share one communicator. Each exchange gets a number that all
/// ranks agree on, and the number gives its tags. Numbers only grow, so a tag returns only after MPI's whole
/// range has been used. This class is thread-safe.
class BoundTags {
 public:
  /// Returns the tag of that exchange's data. The next tag is that of its shutdown messages.
  static int data_tag(std::int64_t number);

  /// Returns the first number whose tags are free on this rank, from `least` or from the next new number on.
  /// Throws `Error` if all tags are in use.
  std::int64_t first_free(std::int64_t least) const;
  void reserve(std::int64_t number);
  void release(std::int64_t number) noexcept;

 private:
  mutable std::mutex mutex_;
  std::int64_t next_ = 0;
  std::set<int> in_use_;
};

}  // namespace twinmem::mpi::detail
