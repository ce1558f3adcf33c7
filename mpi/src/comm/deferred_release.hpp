// A destructor must wait neither for a peer nor for a stream that waits for one. It therefore hands whatever
// MPI, a stream or a peer may still use to a process-wide list, from which later calls free it.
#pragma once

#include <cstddef>
#include <list>
#include <memory>

namespace twinmem::mpi::detail {

/// Says what the thread that frees deferred objects is allowed to do.
struct ReleaseLimits {
  bool may_call_mpi = false;
  /// Freeing, unmapping or unregistering memory waits for the device, and so for every stream.
  bool may_wait_for_device = false;
  /// The thread may also wait for the rounds of destroyed exchanges, and so for their peers.
  bool may_wait_for_queued_rounds = false;
};

/// An object of this class can be handed to `release_later`.
class DeferredRelease {
 public:
  DeferredRelease() = default;
  DeferredRelease(const DeferredRelease&) = delete;
  DeferredRelease& operator=(const DeferredRelease&) = delete;
  virtual ~DeferredRelease() = default;

  /// Returns true if the object can be destroyed now.
  virtual bool try_release(const ReleaseLimits& limits) noexcept = 0;
  /// `MPI_Finalize` calls this on an object that is still in use, so that MPI finds no request left.
  virtual void free_requests() noexcept {}

 private:
  friend void release_later(std::shared_ptr<DeferredRelease> object) noexcept;

  // The list's node is allocated here, so that a destructor can defer the object when no memory is left.
  std::list<std::shared_ptr<DeferredRelease>> node_{1};
};

/// Puts the object at the front of the list. A second call for the same object does nothing.
void release_later(std::shared_ptr<DeferredRelease> object) noexcept;

/// Destroys the objects that are no longer in use, from the front of the list. An object that is still in use
/// moves to the back, and the call ends after `most_in_use` of those. Returns true if the list is empty.
bool release_deferred(const ReleaseLimits& limits, std::size_t most_in_use) noexcept;

/// Calls `free_requests` on every object in the list.
void free_deferred_requests() noexcept;

}  // namespace twinmem::mpi::detail
