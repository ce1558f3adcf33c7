#pragma once

#include <list>
#include <memory>

#include "comm/requests.hpp"

namespace twinmem::mpi::detail {

/// Lets a destructor end a conversation without waiting for its peers. When this is destroyed, its requests
/// and whatever it keeps go to a list, and are dropped once the requests are complete. The list is looked at
/// whenever one of these is made or destroyed, and in `MPI_Finalize`.
class DeferredClose {
 public:
  /// Takes all the memory that it will need but for the requests'.
  DeferredClose();
  DeferredClose(const DeferredClose&) = delete;
  DeferredClose& operator=(const DeferredClose&) = delete;
  ~DeferredClose();

  Requests& requests() { return entry_.front().requests; }
  void keep(std::shared_ptr<void> object) noexcept { entry_.front().kept = std::move(object); }
  /// For when the peers cannot be told: what it keeps is then never dropped.
  void never_finish() noexcept { entry_.front().hopeless = true; }

  /// Drops what is finished, and says whether anything is left that may still finish. MPI must be running.
  static bool drop_finished() noexcept;

 private:
  struct Entry {
    Requests requests;
    std::shared_ptr<void> kept;
    bool hopeless = false;
  };
  struct Waiting;

  static Waiting* waiting;  // from when the first of these is made
  static void give_up() noexcept;

  std::list<Entry> entry_;  // one, which can be spliced away without allocating
};

}  // namespace twinmem::mpi::detail
