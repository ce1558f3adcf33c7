#include "transport/nccl_communicator.hpp"

#include <fmt/core.h>

#include <chrono>
#include <thread>
#include <twinmem/error.hpp>

#include "services/device.hpp"
#include "transport/nccl_threads.hpp"

namespace twinmem::mpi::detail {
namespace {

[[noreturn]] void throw_aborted() {
  throw Error(fmt::format("twinmem: {}; make a new plan", NcclCommunicator::after_abort));
}

}  // namespace

/// Keeps `abort` from freeing the handle under a call.
class NcclCommunicator::InUse {
 public:
  explicit InUse(NcclCommunicator& comm) : calls_(comm.calls_) {
    ++calls_;
    if (!comm.aborted_) return;
    --calls_;
    throw_aborted();
  }
  InUse(const InUse&) = delete;
  InUse& operator=(const InUse&) = delete;
  ~InUse() { --calls_; }

 private:
  std::atomic<int>& calls_;
};

NcclCommunicator::~NcclCommunicator() {
  if (!live_ || !mpi_running()) return;
  // NCCL may wait for the node's other ranks, which destroying a plan must not.
  or_warn("destroying an NCCL communicator", [&] {
    run_detached([destroy = nccl_.destroy, handle = handle_] {
      destroy(handle);
    }).wait_for(std::chrono::seconds(2));
  });
}

void NcclCommunicator::start(const NcclLibrary::UniqueId& id, int ranks, int rank) {
  const DeviceScope scope(device_);
  alone_ = ranks == 1;
  // Only a non-blocking start can be aborted. It makes each later call dearer, and a single rank waits for
  // nobody.
  non_blocking_ = ranks > 1 && nccl_.init_rank_config != nullptr;
  NcclLibrary::NonBlocking config;
  const NcclLibrary::Result result =
      complete(non_blocking_ ? nccl_.init_rank_config(&handle_, ranks, id, rank, &config)
                             : nccl_.init_rank(&handle_, ranks, id, rank));
  live_ = handle_ != nullptr;  // NCCL leaves a handle after most failures too
  if (aborted_) abort_live_handle();
  nccl_.require(result, "ncclCommInitRank");
}

NcclLibrary::Result NcclCommunicator::complete(NcclLibrary::Result result) const {
  constexpr int polls_before_naps = 10000;
  for (int polls = 0; result == NcclLibrary::in_progress && !aborted_;
       polls += polls < polls_before_naps ? 1 : 0) {
    polls < polls_before_naps ? std::this_thread::yield()
                              : std::this_thread::sleep_for(std::chrono::microseconds(200));
    if (const auto asked = nccl_.get_async_error(handle_, &result); asked != NcclLibrary::success)
      return asked;
  }
  return result;
}

void NcclCommunicator::exchange(std::span<const Transfer> transfers, const StreamRef& stream,
                                std::span<std::uint64_t> counts) {
  const std::scoped_lock lock(mutex_);
  const InUse use(*this);
  const DeviceScope scope(device_);
  for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = ++counts_[transfers[i].rank];
  nccl_.require(nccl_.group_start(), "ncclGroupStart");
  NcclLibrary::Result result = NcclLibrary::success;
  const auto going_well = [&] {
    return result == NcclLibrary::success || result == NcclLibrary::in_progress;
  };
  for (const auto& [rank, out, in] : transfers) {
    if (going_well() && !out.empty())
      result = nccl_.send(out.data(), out.size(), NcclLibrary::type_of_bytes, rank, handle_, stream.native);
    if (going_well() && !in.empty())
      result = nccl_.receive(in.data(), in.size(), NcclLibrary::type_of_bytes, rank, handle_, stream.native);
  }
  // The group ends even after a failure. Its kernel is on the stream only once the call is complete.
  const NcclLibrary::Result ended = complete(nccl_.group_end());
  if (aborted_) throw_aborted();
  if (!going_well()) nccl_.require(result, "ncclSend or ncclRecv");
  nccl_.require(ended, "ncclGroupEnd");
}

void NcclCommunicator::check() {
  const InUse use(*this);
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;  // the call that has the lock sees any error
  NcclLibrary::Result error = NcclLibrary::success;
  nccl_.require(nccl_.get_async_error(handle_, &error), "ncclCommGetAsyncError");
  if (error != NcclLibrary::in_progress) nccl_.require(error, "a transfer of NCCL's");
}

// NOLINTNEXTLINE(bugprone-exception-escape): fmt throws only for a bad format
void NcclCommunicator::abort(const std::optional<Failure>& cause) noexcept {
  if (!abort_begun_.test_and_set() && cause) {
    cause_.rank = cause->rank;
    fmt::format_to_n(cause_.text.data(), cause_.text.size() - 1, "{}: {}", after_abort, cause->cause());
    has_cause_ = true;
  }
  aborted_ = true;
  abort_live_handle();
}

// The abort has a thread of its own, since NCCL calls CUDA there, and waits for the graphs that use the
// communicator to be destroyed.
void NcclCommunicator::abort_live_handle() noexcept {
  if (alone_ || !live_.exchange(false)) return;
  or_warn("aborting an NCCL communicator", [&] {
    run_detached([self = shared_from_this()] {
      // A call that takes longer than this is stuck behind the kernels that are to be ended.
      const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
      while (self->calls_ != 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
      self->nccl_.abort(self->handle_);
    });
  });
}

}  // namespace twinmem::mpi::detail
