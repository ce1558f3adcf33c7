#include "comm/retired_communicators.hpp"

#include <algorithm>
#include <mutex>

#include "comm/extract_if.hpp"
#include "comm/never_destroyed.hpp"
#include "comm/process_group.hpp"

#include "comm/internal_mpi_scope.hpp"

namespace twinmem::mpi::detail {
namespace {

struct RetiredList {
  std::mutex mutex;
  std::list<RetiredCommunicator> communicators;
};

bool may_have_unmatched_messages(const RetiredCommunicator& communicator) {
  int unmatched = 0;
  const InternalMpiScope internal_calls;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, communicator.handle, &unmatched, MPI_STATUS_IGNORE);
  return communicator.has_open_request || unmatched != 0;
}

}  // namespace

void retire(std::list<RetiredCommunicator>& communicators) noexcept {
  auto& retired = never_destroyed<RetiredList>();
  const std::scoped_lock lock(retired.mutex);
  retired.communicators.splice(retired.communicators.end(), communicators);
}

void RetiredVotes::add(const RetiredVotes& other) noexcept {
  for (const Entry& vote : other.entries) {
    const auto place = std::ranges::lower_bound(entries, vote.id, {}, &Entry::id);
    if (place == entries.end()) return;
    if (place->id != vote.id) {
      std::shift_right(place, entries.end(), 1);
      *place = {vote.id};
    }
    place->retired_on += vote.retired_on;
    place->unmatched_on += vote.unmatched_on;
  }
}

RetiredCandidates::RetiredCandidates(MPI_Comm voters) noexcept {
  std::list<RetiredCommunicator> others;
  {
    auto& retired = never_destroyed<RetiredList>();
    const std::scoped_lock lock(retired.mutex);
    others.swap(retired.communicators);
  }
  const ProcessGroup present(voters);
  candidates_ = extract_if(
      others, [&](const RetiredCommunicator& one) { return present.includes(ProcessGroup(one.handle)); });
  retire(others);
  candidates_.sort([](const auto& a, const auto& b) { return a.id < b.id; });
}

RetiredVotes RetiredCandidates::own_votes() const noexcept {
  RetiredVotes votes;
  std::size_t count = 0;
  for (const RetiredCommunicator& candidate : candidates_) {
    if (!candidate.skipped && count < votes.entries.size())
      votes.entries[count++] = {candidate.id, 1, may_have_unmatched_messages(candidate) ? 1 : 0};
  }
  return votes;
}

void RetiredCandidates::free_agreed(const RetiredVotes& all) noexcept {
  const bool was_full = all.entries.back().id != RetiredVotes::Entry::unused;
  for (auto next = candidates_.begin(); next != candidates_.end();) {
    const auto candidate = next++;
    const auto votes = std::ranges::find(all.entries, candidate->id, &RetiredVotes::Entry::id);
    const bool was_counted = votes != all.entries.end();
    int size = 0;
    MPI_Comm_size(candidate->handle, &size);
    if (was_counted && votes->retired_on == size) {
      if (votes->unmatched_on == 0) MPI_Comm_free(&candidate->handle);
      candidates_.erase(candidate);
    } else {
      candidate->skipped = was_full && (was_counted || candidate->skipped);
    }
  }
}

}  // namespace twinmem::mpi::detail
