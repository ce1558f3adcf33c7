#include "comm/communicator.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstring>
#include <new>

#include "core/runtime.hpp"

#include "comm/internal_mpi_scope.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Each process counts from a random start of 62 bits, so that no two processes give the same id.
std::int64_t unused_id() noexcept {
  static std::atomic<std::int64_t> next = [] {
    std::uint64_t bits = 0;
    if (getentropy(&bits, sizeof bits) != 0) bits = static_cast<std::uint64_t>(gethostid() ^ getpid()) << 32U;
    return static_cast<std::int64_t>(bits >> 2U);
  }();
  return ++next;
}

/// One reduction of this structure settles all that the ranks must know before they duplicate a communicator.
struct DuplicationVote {
  std::int64_t new_id;
  std::int64_t shared_id;  ///< is zero unless every rank has the same shared duplicate
  int rank_without_memory;
  RetiredVotes retired;
};

void add_votes(void* from, void* into, int* /*count*/, MPI_Datatype* /*type*/) {
  std::array<DuplicationVote, 2> votes = {};  // MPI's buffers need not be aligned.
  auto& [other, sum] = votes;
  std::memcpy(&other, from, sizeof other);
  std::memcpy(&sum, into, sizeof sum);
  sum.new_id = std::min(sum.new_id, other.new_id);
  if (sum.shared_id != other.shared_id) sum.shared_id = 0;
  sum.rank_without_memory = std::min(sum.rank_without_memory, other.rank_without_memory);
  sum.retired.add(other.retired);
  std::memcpy(into, &sum, sizeof sum);
}

void reduce_votes(MPI_Comm comm, DuplicationVote& vote) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Op operation = MPI_OP_NULL;
  MPI_Type_contiguous(sizeof vote, MPI_BYTE, &type);
  MPI_Type_commit(&type);
  MPI_Op_create(add_votes, 1, &operation);
  const InternalMpiScope internal_calls;
  const int result = MPI_Allreduce(MPI_IN_PLACE, &vote, 1, type, operation, comm);
  MPI_Op_free(&operation);
  MPI_Type_free(&type);
  check(result, "MPI_Allreduce");
}

/// A communicator has an attribute of this type, which names its shared duplicate.
using SharedDuplicate = std::weak_ptr<OwnedCommunicator>;

int shared_duplicate_key() {
  static const int key = [] {
    const auto destroy = [](MPI_Comm /*comm*/, int /*key*/, void* attribute, void* /*state*/) -> int {
      delete static_cast<SharedDuplicate*>(attribute);
      return MPI_SUCCESS;
    };
    stay_loaded(reinterpret_cast<const void*>(&shared_duplicate_key));
    int made = MPI_KEYVAL_INVALID;
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, destroy, &made, nullptr), "MPI_Comm_create_keyval");
    return made;
  }();
  return key;
}

SharedDuplicate& shared_duplicate_of(MPI_Comm original) {
  SharedDuplicate* attribute = nullptr;
  int found = 0;
  MPI_Comm_get_attr(original, shared_duplicate_key(), static_cast<void*>(&attribute), &found);
  if (found != 0) return *attribute;
  attribute = new SharedDuplicate;
  check(MPI_Comm_set_attr(original, shared_duplicate_key(), attribute), "MPI_Comm_set_attr");
  return *attribute;
}

}  // namespace

std::shared_ptr<OwnedCommunicator> OwnedCommunicator::duplicate(MPI_Comm original, std::string_view operation,
                                                                Sharing sharing) {
  require_mpi(operation);
  if (original == MPI_COMM_NULL) original = MPI_COMM_SELF;
  if (is_inter_communicator(original)) {
    throw Error(
        fmt::format("twinmem: {} cannot take an inter-communicator; join its groups with MPI_Intercomm_merge",
                    operation));
  }
  Communicator comm;
  MPI_Comm_rank(original, &comm.rank);
  MPI_Comm_size(original, &comm.size);

  RetiredCandidates candidates(original);
  DuplicationVote vote = {unused_id(), 0, INT_MAX, candidates.own_votes()};
  std::shared_ptr<OwnedCommunicator> made;
  std::shared_ptr<OwnedCommunicator> shared;
  try {
    made = std::make_shared<OwnedCommunicator>();
    if (sharing == Sharing::Shared) shared = shared_duplicate_of(original).lock();
    if (shared) vote.shared_id = shared->comm_.id;
  } catch (const std::bad_alloc&) {
    vote.rank_without_memory = comm.rank;
  }
  reduce_votes(original, vote);
  candidates.free_agreed(vote.retired);
  if (vote.rank_without_memory != INT_MAX) {
    throw OutOfMemory(fmt::format("twinmem: {}: on rank {}, the host is out of memory", operation,
                                  vote.rank_without_memory));
  }
  if (vote.shared_id != 0) return shared;

  check(MPI_Comm_dup(original, &comm.handle), "MPI_Comm_dup");
  MPI_Comm_set_errhandler(comm.handle, MPI_ERRORS_RETURN);
  comm.id = vote.new_id;
  made->comm_ = comm;
  if (sharing == Sharing::Shared) shared_duplicate_of(original) = made;
  return made;
}

OwnedCommunicator::~OwnedCommunicator() {
  if (comm_.handle == MPI_COMM_NULL || !mpi_running()) return;
  record_.front().handle = comm_.handle;
  record_.front().id = comm_.id;
  retire(record_);
}

}  // namespace twinmem::mpi::detail
