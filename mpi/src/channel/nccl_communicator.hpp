#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "channel/nccl_library.hpp"
#include "comm/communicator.hpp"
#include "services/streams.hpp"

namespace twinmem::mpi::detail {

/// NCCL's counterpart of a plan's communicator. All ranks call `exchange` in the same order.
class NcclCommunicator : public std::enable_shared_from_this<NcclCommunicator> {
 public:
  /// The two messages between this rank and one peer, in device memory. Either may be empty.
  struct Transfer {
    int rank;
    std::span<const std::byte> out;
    std::span<std::byte> in;
  };

  NcclCommunicator(const NcclLibrary& nccl, int device) : nccl_(nccl), device_(device) {}
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;
  /// Its streams' work is over.
  ~NcclCommunicator();

  /// Collective, inside `collectively`. If it throws `Error` on one rank it does on all.
  void join(const Communicator& comm);
  /// The stream is held up until every one of those peers has done its part.
  void exchange(std::span<const Transfer> transfers, const StreamRef& stream);

  // On any thread.

  /// Throws `Error` if NCCL has met with one, or after `abort`.
  void check();
  /// Lets every stream go on, with whatever it has received, and ends the communicator's life. Never blocks.
  void abort() noexcept;
  bool aborted() const { return aborted_; }

 private:
  class InUse;

  const NcclLibrary& nccl_;
  int device_;
  ncclComm* handle_ = nullptr;
  std::atomic<bool> aborted_ = false;
  std::atomic<int> calls_ = 0;  // that are using the handle
};

}  // namespace twinmem::mpi::detail
