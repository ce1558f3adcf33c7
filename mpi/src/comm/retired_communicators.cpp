#include "comm/retired_communicators.hpp"

#include <array>
#include <limits>
#include <mutex>

#include "comm/communicator.hpp"
#include "comm/process_group.hpp"

namespace twinmem::mpi::detail {
namespace {

struct Retired {
  std::mutex mutex;  // nothing is called under it
  std::list<RetiredCommunicator> list;
};

/// It is never destroyed, since plans may be static objects.
Retired& retired() noexcept {
  alignas(Retired) static std::array<std::byte, sizeof(Retired)> storage;
  static auto* const object = new (storage.data()) Retired;
  return *object;
}

/// The retired communicators whose ranks are all in `comm`, by id. No other thread sees them meanwhile.
class Candidates {
 public:
  explicit Candidates(const Communicator& comm) {
    const ProcessGroup present(comm.handle);
    {
      const std::scoped_lock lock(retired().mutex);
      kept_.swap(retired().list);
    }
    for (auto next = kept_.begin(); next != kept_.end();) {
      if (const auto one = next++; present.includes(ProcessGroup(one->handle)))
        open_.splice(open_.end(), kept_, one);
    }
    retire(kept_);
    open_.sort([](const auto& a, const auto& b) { return a.id < b.id; });
  }
  Candidates(const Candidates&) = delete;
  Candidates& operator=(const Candidates&) = delete;
  ~Candidates() {
    retire(open_);
    retire(kept_);
  }

  RetiredCommunicator* first() { return open_.empty() ? nullptr : &open_.front(); }
  void keep_first() { kept_.splice(kept_.end(), open_, open_.begin()); }
  void forget_first() { open_.pop_front(); }

 private:
  std::list<RetiredCommunicator> open_;
  std::list<RetiredCommunicator> kept_;
};

bool may_have_unmatched_messages(const RetiredCommunicator& communicator) {
  int unmatched = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, communicator.handle, &unmatched, MPI_STATUS_IGNORE);
  return communicator.loose_ends || unmatched != 0;
}

}  // namespace

void retire(std::list<RetiredCommunicator>& communicators) noexcept {
  const std::scoped_lock lock(retired().mutex);
  retired().list.splice(retired().list.end(), communicators);
}

void free_retired_communicators(const Communicator& comm) {
  constexpr std::int64_t none = std::numeric_limits<std::int64_t>::max();
  for (Candidates candidates(comm);;) {
    RetiredCommunicator* const own = candidates.first();
    std::int64_t id = own != nullptr ? own->id : none;
    check(MPI_Allreduce(MPI_IN_PLACE, &id, 1, MPI_INT64_T, MPI_MIN, comm.handle), "MPI_Allreduce");
    if (id == none) return;

    const bool retired_here = own != nullptr && own->id == id;
    std::array counts = {retired_here ? 1 : 0, retired_here && may_have_unmatched_messages(*own) ? 1 : 0};
    check(MPI_Allreduce(MPI_IN_PLACE, counts.data(), counts.size(), MPI_INT, MPI_SUM, comm.handle),
          "MPI_Allreduce");
    if (!retired_here) continue;
    const auto [retired_on, unmatched_on] = counts;
    int size = 0;
    MPI_Comm_size(own->handle, &size);
    if (retired_on < size) {
      candidates.keep_first();
      continue;
    }
    if (unmatched_on == 0) MPI_Comm_free(&own->handle);
    candidates.forget_first();
  }
}

}  // namespace twinmem::mpi::detail
