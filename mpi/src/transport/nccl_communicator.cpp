#include "transport/nccl_communicator.hpp"

#include <fmt/core.h>

#include <chrono>
#include <thread>
#include <twinmem/error.hpp>

#include "core/runtime.hpp"
#include "transport/nccl_threads.hpp"

namespace twinmem::mpi::detail {
namespace {

[[noreturn]] void throw_aborted() {
  throw Error(fmt::format("twinmem: {}; make a new plan", NcclCommunicator::after_abort));
}

}  // namespace

/// Keeps `abort` from freeing the handle while a call of NCCL's is using it.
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
  // `ncclCommDestroy` may wait for the node's other ranks, but destroying a plan must not wait for them.
  or_warn("destroying an NCCL communicator", [&] {
    run_detached([destroy = nccl_.destroy, handle = handle_] {
      destroy(handle);
    }).wait_for(std::chrono::seconds(2));
  });
}

void NcclCommunicator::start(const ncclUniqueId& id, int ranks, int rank) {
  const DeviceScope scope(runtime().backend->devices(), device_);
  alone_ = ranks == 1;
  // Only a non-blocking start can be aborted, but it makes each later call slower. A single rank waits for
  // nobody, and so needs no abort.
  non_blocking_ = ranks > 1 && nccl_.init_rank_config != nullptr;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  const ncclResult_t result =
      complete(non_blocking_ ? nccl_.init_rank_config(&handle_, ranks, id, rank, &config)
                             : nccl_.init_rank(&handle_, ranks, id, rank));
  live_ = handle_ != nullptr;  // NCCL leaves a handle after most failures too.
  if (aborted_) abort_live_handle();
  nccl_.require(result, "ncclCommInitRank");
}

ncclResult_t NcclCommunicator::complete(ncclResult_t result) const {
  constexpr int polls_before_sleeping = 10000;
  for (int polls = 0; result == ncclInProgress && !aborted_; polls += polls < polls_before_sleeping ? 1 : 0) {
    polls < polls_before_sleeping ? std::this_thread::yield()
                                  : std::this_thread::sleep_for(std::chrono::microseconds(200));
    if (const auto asked = nccl_.get_async_error(handle_, &result); asked != ncclSuccess) return asked;
  }
  return result;
}

void NcclCommunicator::exchange(std::span<const Transfer> transfers, const StreamRef& stream,
                                std::span<std::uint64_t> counts) {
  const std::scoped_lock lock(mutex_);
  const InUse use(*this);
  const DeviceScope scope(runtime().backend->devices(), device_);
  for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = ++counts_[transfers[i].rank];
  nccl_.require(nccl_.group_start(), "ncclGroupStart");
  ncclResult_t result = ncclSuccess;
  const auto has_not_failed = [&] { return result == ncclSuccess || result == ncclInProgress; };
  for (const auto& [rank, out, in] : transfers) {
    if (has_not_failed() && !out.empty())
      result = nccl_.send(out.data(), out.size(), ncclUint8, rank, handle_, stream.native);
    if (has_not_failed() && !in.empty())
      result = nccl_.receive(in.data(), in.size(), ncclUint8, rank, handle_, stream.native);
  }
  // The group ends even after a failure. NCCL's kernel is on the stream only once `ncclGroupEnd` is complete.
  const ncclResult_t ended = complete(nccl_.group_end());
  if (aborted_) throw_aborted();
  if (!has_not_failed()) nccl_.require(result, "ncclSend or ncclRecv");
  nccl_.require(ended, "ncclGroupEnd");
}

void NcclCommunicator::check() {
  const InUse use(*this);
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;  // The call that has the lock sees any error.
  ncclResult_t error = ncclSuccess;
  nccl_.require(nccl_.get_async_error(handle_, &error), "ncclCommGetAsyncError");
  if (error != ncclInProgress) nccl_.require(error, "a transfer of NCCL's");
}

// NOLINTNEXTLINE(bugprone-exception-escape): fmt throws only for a bad format
void NcclCommunicator::abort(const std::optional<Failure>& cause) noexcept {
  if (!abort_begun_.test_and_set() && cause) {
    cause_.rank = cause->rank;
    cause_.aborted = true;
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
