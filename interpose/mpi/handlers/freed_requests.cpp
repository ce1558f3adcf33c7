#include "mpi/handlers/freed_requests.hpp"

#include <bit>
#include <utility>
#include <vector>

#include "comm/calls.hpp"
#include "comm/internal_mpi_scope.hpp"
#include "mpi/handlers/errors.hpp"

namespace twinmem::interpose {
namespace {

class FreedRequests {
 public:
  bool empty() const noexcept { return empty_.load(std::memory_order_acquire); }

  /// Takes over a request and its staged call. If it throws, it has taken neither.
  void add(MPI_Request request, std::unique_ptr<StagedCall>& staged) {
    const std::scoped_lock lock(mutex_);
    const std::size_t room = std::bit_ceil(requests_.size() + 1);
    requests_.reserve(room);
    calls_.reserve(room);
    indices_.resize(room);
    statuses_.resize(room);
    requests_.push_back(request);
    calls_.push_back(std::move(staged));
    empty_ = false;
  }

  /// The lock keeps a thread from returning to the program while another is still unpacking a receive.
  void complete() noexcept {
    const mpi::detail::InternalMpiScope internal_calls;
    const std::scoped_lock lock(mutex_);
    int count = 0;
    const int result = PMPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count,
                                     indices_.data(), statuses_.data());
    for (std::size_t i = 0; std::cmp_less(i, count); ++i) {
      const auto index = static_cast<std::size_t>(indices_[i]);
      if (requests_[index] != MPI_REQUEST_NULL) PMPI_Request_free(&requests_[index]);  // It is persistent.
      // No call can return an error of a freed request, so MPI's standard makes such an error fatal.
      detail::report_failure(
          {},
          [&] {
            calls_[index]->unpack(result == MPI_SUCCESS ? result : statuses_[i].MPI_ERROR, &statuses_[i]);
          },
          [](std::string_view /*context*/, std::string_view cause) { mpi::detail::fail_process(cause); });
      calls_[index].reset();
    }
    if (count <= 0) return;
    std::erase(requests_, MPI_REQUEST_NULL);
    std::erase(calls_, nullptr);
    empty_ = calls_.empty();
  }

  /// Leaves to MPI the requests that are still active at `MPI_Finalize`.
  void finalize() noexcept {
    if (!empty()) complete();
    const mpi::detail::InternalMpiScope internal_calls;
    for (const std::unique_ptr<StagedCall>& call : calls_) call->abandon();
    for (MPI_Request& request : requests_) PMPI_Request_free(&request);
    requests_.clear();
    calls_.clear();
    empty_ = true;
  }

 private:
  std::mutex mutex_;
  // These two have an element for each request.
  std::vector<MPI_Request> requests_;
  std::vector<std::unique_ptr<StagedCall>> calls_;
  // `MPI_Testsome` fills these two.
  std::vector<int> indices_;
  std::vector<MPI_Status> statuses_;
  std::atomic<bool> empty_ = true;
};

FreedRequests& freed_requests() noexcept { return mpi::detail::never_destroyed<FreedRequests>(); }

}  // namespace

int free_request(Arguments& arguments) {
  auto* const request = arguments.get<MPI_Request*>(Parameter::Request);
  PendingRequests::Entry entry =
      request != nullptr ? pending_requests().take(*request) : PendingRequests::Entry();
  if (!entry || !entry.mapped().is_active) return arguments.call_mpi();
  const int error = run_and_catch(arguments.function(), [&] {
    if (mpi::detail::mpi_running())
      mpi::detail::at_mpi_finalize(mpi::detail::FinalizeStep::EndFreedRequests,
                                   []() noexcept { freed_requests().finalize(); });
    freed_requests().add(*request, entry.mapped().staged);
  });
  if (error != MPI_SUCCESS) {
    pending_requests().add(*request, std::move(entry));
    return raise_error(arguments, error);
  }
  *request = MPI_REQUEST_NULL;
  return MPI_SUCCESS;
}

void complete_freed_requests() noexcept {
  if (!freed_requests().empty()) freed_requests().complete();
}

}  // namespace twinmem::interpose
