#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>

#include "comm/failure.hpp"
#include "core/runtime.hpp"
#include "transport/nccl_library.hpp"

namespace twinmem::mpi::detail {

/// Owns an NCCL communicator. This class calls no MPI, and any thread may use it. NCCL has no tags, so two
/// ranks must make their calls of `exchange` with each other in the same order.
class NcclCommunicator : public std::enable_shared_from_this<NcclCommunicator> {
 public:
  /// Locates the two messages between this rank and one peer, in device memory. Either message may be empty.
  struct Transfer {
    int rank;  ///< is the peer's rank in this communicator
    std::span<const std::byte> out;
    std::span<std::byte> in;
  };

  NcclCommunicator(const NcclLibrary& nccl, int device) : nccl_(nccl), device_(device) {}
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;
  /// No stream may still have work of this communicator.
  ~NcclCommunicator();

  int device() const { return device_; }

  /// Blocks until all ranks have made this call. After `abort` it returns as soon as NCCL lets it.
  void start(const ncclUniqueId& id, int ranks, int rank);
  /// Returns true if NCCL launches its kernels from a thread of its own, whose per-thread stream is not the
  /// caller's.
  bool launches_on_another_thread() const { return non_blocking_; }

  /// Queues the transfers, which hold the stream up until every peer has done its part. If `counts` is not
  /// empty, it gets for each transfer the number of such calls so far with that peer.
  void exchange(std::span<const Transfer> transfers, const StreamRef& stream,
                std::span<std::uint64_t> counts = {});

  /// Throws `Error` if NCCL has reported an error, or after `abort`. Never blocks.
  void check();
  /// Lets every stream go on, with whatever it has received, and ends the communicator's life. Never blocks.
  void abort(const std::optional<Failure>& cause = {}) noexcept;
  /// Returns true after `abort`, and does so before the abort lets any stream go on.
  bool aborted() const { return aborted_; }
  /// Returns the failure that other exchanges report, or null unless the first `abort` was given a cause.
  const Failure* cause_of_abort() const { return has_cause_ ? &cause_ : nullptr; }
  static constexpr std::string_view after_abort =
      "another exchange between these ranks has failed, which ended their NCCL communicator";

 private:
  class InUse;

  /// Waits for a call of a non-blocking communicator. The result stays `ncclInProgress` after `abort`.
  ncclResult_t complete(ncclResult_t result) const;
  void abort_live_handle() noexcept;

  const NcclLibrary& nccl_;
  int device_;
  bool non_blocking_ = false;
  std::atomic<bool> alone_ = false;  // With one rank no kernel waits, so an abort lets them finish.
  ncclComm_t handle_ = nullptr;
  std::atomic<bool> live_ = false;  // The handle has not been aborted or destroyed.
  std::atomic<bool> aborted_ = false;
  std::atomic_flag abort_begun_;
  std::atomic<bool> has_cause_ = false;
  Failure cause_;
  std::atomic<int> calls_ = 0;  // It counts the calls that are using the handle.
  std::mutex mutex_;            // NCCL takes one call at a time.
  std::map<int, std::uint64_t> counts_;
};

}  // namespace twinmem::mpi::detail
