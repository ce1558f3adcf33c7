#include "channel/nccl_communicator.hpp"

#include <chrono>
#include <future>
#include <thread>
#include <twinmem/error.hpp>

#include "comm/collective.hpp"
#include "services/device.hpp"

namespace twinmem::mpi::detail {

/// Keeps `abort` from freeing the handle under a call.
class NcclCommunicator::InUse {
 public:
  explicit InUse(NcclCommunicator& comm) : calls_(comm.calls_) {
    ++calls_;
    if (!comm.aborted_) return;
    --calls_;
    throw Error(
        "twinmem: another exchange of this plan has failed, which ended its NCCL communicator; make a new "
        "plan");
  }
  InUse(const InUse&) = delete;
  InUse& operator=(const InUse&) = delete;
  ~InUse() { --calls_; }

 private:
  std::atomic<int>& calls_;
};

NcclCommunicator::~NcclCommunicator() {
  if (handle_ == nullptr || aborted_ || !mpi_running()) return;
  // NCCL may wait for the node's other ranks, which destroying a plan must not.
  or_warn("destroying an NCCL communicator", [&] {
    std::packaged_task<int()> destroy([call = nccl_.destroy, handle = handle_] { return call(handle); });
    const std::future<int> destroyed = destroy.get_future();
    std::thread(std::move(destroy)).detach();
    destroyed.wait_for(std::chrono::seconds(2));
  });
}

void NcclCommunicator::join(const Communicator& comm) {
  NcclLibrary::UniqueId id = {};
  const DeviceScope scope(device_);
  checkpoint(comm);
  NcclLibrary::Result result = comm.rank == 0 ? nccl_.get_unique_id(&id) : NcclLibrary::success;
  const auto require_everywhere = [&](std::string_view call) {
    int worst = result;
    detail::check(MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_INT, MPI_MAX, comm.handle), "MPI_Allreduce");
    if (worst != NcclLibrary::success && handle_ != nullptr) abort();
    nccl_.require(worst, call);
  };
  require_everywhere("ncclGetUniqueId");
  detail::check(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, comm.handle), "MPI_Bcast");
  result = nccl_.init_rank(&handle_, comm.size, id, comm.rank);
  if (result != NcclLibrary::success) handle_ = nullptr;
  require_everywhere("ncclCommInitRank");
}

void NcclCommunicator::exchange(std::span<const Transfer> transfers, const StreamRef& stream) {
  const InUse use(*this);
  const DeviceScope scope(device_);
  nccl_.require(nccl_.group_start(), "ncclGroupStart");
  NcclLibrary::Result result = NcclLibrary::success;
  for (const auto& [rank, out, in] : transfers) {
    if (result == NcclLibrary::success && !out.empty())
      result = nccl_.send(out.data(), out.size(), NcclLibrary::type_of_bytes, rank, handle_, stream.native);
    if (result == NcclLibrary::success && !in.empty())
      result = nccl_.receive(in.data(), in.size(), NcclLibrary::type_of_bytes, rank, handle_, stream.native);
  }
  const NcclLibrary::Result ended = nccl_.group_end();  // even after a failure
  nccl_.require(result, "ncclSend or ncclRecv");
  nccl_.require(ended, "ncclGroupEnd");
}

void NcclCommunicator::check() {
  const InUse use(*this);
  NcclLibrary::Result error = NcclLibrary::success;
  nccl_.require(nccl_.get_async_error(handle_, &error), "ncclCommGetAsyncError");
  if (error != NcclLibrary::in_progress) nccl_.require(error, "a transfer of NCCL's");
}

// On a thread of its own, since NCCL calls CUDA there, and waits for the graphs that use it to be destroyed.
void NcclCommunicator::abort() noexcept {
  if (aborted_.exchange(true)) return;
  or_warn("aborting an NCCL communicator", [&] {
    std::thread([self = shared_from_this()] {
      // A call that takes longer than this is stuck behind the kernels that are to be ended.
      const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
      while (self->calls_ != 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
      self->nccl_.abort(self->handle_);
    }).detach();
  });
}

}  // namespace twinmem::mpi::detail
