#include "mpi/handlers/requests.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "mpi/handlers/errors.hpp"

namespace twinmem::interpose {
namespace {

using enum Parameter;

/// Claims the staged requests of a call for as long as it lives.
class ClaimedRequests {
 public:
  using Claim = PendingRequests::Claim;

  explicit ClaimedRequests(const Arguments& arguments) noexcept {
    if (arguments.has(RequestByValue)) {
      by_value_ = arguments.get<MPI_Request>(RequestByValue);
      handles_ = {&by_value_, 1};
    } else if (const auto* const first = arguments.get<const MPI_Request*>(Request)) {
      const int count = arguments.has(RequestCount) ? arguments.get<int>(RequestCount) : 1;
      handles_ = {first, static_cast<std::size_t>(std::max(count, 0))};
    }
  }
  ClaimedRequests(const ClaimedRequests&) = delete;
  ClaimedRequests& operator=(const ClaimedRequests&) = delete;
  ~ClaimedRequests() {
    if (!claims_.empty()) pending_requests().release(handles_, MPI_REQUEST_NULL, claims_);
  }

  /// Throws `Error` inside a `Graph`, before MPI can complete a request that could not then be unpacked.
  void claim(std::string_view call) {
    pending_requests().claim(handles_, MPI_REQUEST_NULL, claims_);
    if (!claims_.empty()) runtime().streams.refuse_capture(nullptr, call);
  }

  std::size_t request_count() const { return handles_.size(); }
  std::span<Claim> claims() { return claims_; }
  /// Returns null if the request at `index` is not staged.
  PendingCall* at(std::size_t index) {
    const auto found = std::ranges::lower_bound(claims_, index, {}, &Claim::index);
    return found != claims_.end() && found->index == index ? &found->call() : nullptr;
  }
  Runtime& runtime() const { return claims_.back().call().staged->runtime(); }

 private:
  MPI_Request by_value_ = MPI_REQUEST_NULL;
  std::span<const MPI_Request> handles_;
  std::vector<Claim> claims_;
};

/// Calls `visit` with the index, the status and the result of each request that a call has reported complete.
template <class Visit>
void for_each_completed(const Arguments& arguments, std::size_t request_count, int result,
                        const Visit& visit) {
  const int error_class = class_of_error(result);
  const bool errors_are_in_statuses = error_class == MPI_ERR_IN_STATUS;
  if (result != MPI_SUCCESS && !errors_are_in_statuses && error_class != MPI_ERR_TRUNCATE) return;
  if (arguments.has(Flag) && *arguments.get<const int*>(Flag) == 0 && !errors_are_in_statuses) return;

  const auto* const statuses = arguments.get<const MPI_Status*>(Status);
  const auto report = [&](int index, const MPI_Status& status) {
    const int own_result = errors_are_in_statuses ? status.MPI_ERROR : result;
    if (index >= 0 && own_result != MPI_ERR_PENDING)
      visit(static_cast<std::size_t>(index), status, own_result);
  };
  if (arguments.has(Index)) return report(*arguments.get<const int*>(Index), *statuses);
  const int count =
      arguments.has(OutCount) ? *arguments.get<const int*>(OutCount) : static_cast<int>(request_count);
  for (int i = 0; i < count; ++i)
    report(arguments.has(Indices) ? arguments.get<const int*>(Indices)[i] : i, statuses[i]);
}

}  // namespace

int start_requests(Arguments& arguments) {
  ClaimedRequests requests(arguments);
  const int error = run_and_catch(arguments.function(), [&] {
    requests.claim(arguments.function().name());
    if (requests.claims().empty()) return;
    Transfer transfer(requests.runtime(), Packing::Pack);
    for (const ClaimedRequests::Claim& claim : requests.claims()) {
      // MPI refuses to start a request that is active, whose staged copy must stay as it is.
      if (!claim.call().is_active) claim.call().staged->add_packing(transfer);
    }
    transfer.run();
  });
  if (error != MPI_SUCCESS) return raise_error(arguments, error);
  const int result = arguments.call_mpi();
  if (result != MPI_SUCCESS) return result;
  for (const ClaimedRequests::Claim& claim : requests.claims()) claim.call().is_active = true;
  return result;
}

int complete_requests(Arguments& arguments) {
  ClaimedRequests requests(arguments);
  std::vector<MPI_Status> own_statuses;
  int error = run_and_catch(arguments.function(), [&] {
    requests.claim(arguments.function().name());
    const bool has_one_status = !arguments.has(RequestCount) || arguments.has(Index);
    // NOLINTNEXTLINE(bugprone-branch-clone): the standard lets the two differ
    MPI_Status* const ignore = has_one_status ? MPI_STATUS_IGNORE : MPI_STATUSES_IGNORE;
    if (requests.claims().empty() || !arguments.is(Status, ignore)) return;
    own_statuses.resize(has_one_status ? 1 : requests.request_count());
    arguments.set(Status, own_statuses.data());
  });
  if (error != MPI_SUCCESS) return raise_error(arguments, error);
  const int result = arguments.call_mpi();
  if (requests.claims().empty()) return result;

  // One request that cannot be unpacked must not keep the others from being unpacked.
  Transfer transfer(requests.runtime(), Packing::Unpack);
  const auto keep_first = [&](int code) { error = error != MPI_SUCCESS ? error : code; };
  for_each_completed(arguments, requests.request_count(), result,
                     [&](std::size_t index, const MPI_Status& status, int own_result) {
                       PendingCall* const call = requests.at(index);
                       if (call == nullptr || !std::exchange(call->is_active, false)) return;
                       keep_first(run_and_catch(arguments.function(), [&] {
                         call->staged->add_unpacking(transfer, own_result, &status);
                       }));
                     });
  keep_first(run_and_catch(arguments.function(), [&] { transfer.run(); }));
  return error != MPI_SUCCESS ? raise_error(arguments, error) : result;
}

}  // namespace twinmem::interpose
