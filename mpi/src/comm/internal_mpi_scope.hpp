#pragma once

#include <utility>

namespace twinmem::mpi::detail {

/// Marks a scope in which this thread's MPI calls are twinmem's own. Under `twinmem-run`, such calls go
/// straight to MPI: they are not staged, and they unpack nothing on the program's behalf.
class InternalMpiScope {
 public:
  InternalMpiScope() noexcept : before_(std::exchange(flag(), true)) {}
  InternalMpiScope(const InternalMpiScope&) = delete;
  InternalMpiScope& operator=(const InternalMpiScope&) = delete;
  ~InternalMpiScope() { flag() = before_; }

  static bool is_active() noexcept { return flag(); }

 private:
  static bool& flag() noexcept {
    static constinit thread_local bool own = false;
    return own;
  }

  bool before_;
};

}  // namespace twinmem::mpi::detail
