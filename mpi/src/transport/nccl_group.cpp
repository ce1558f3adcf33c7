#include "transport/nccl_group.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <list>
#include <mutex>
#include <twinmem/error.hpp>

#include "comm/collective.hpp"
#include "services/device.hpp"
#include "transport/nccl_threads.hpp"

namespace twinmem::mpi::detail {
namespace {

/// What each step of starting NCCL may take, if the plan has no timeout.
constexpr std::chrono::duration<double> default_timeout(120);

/// Collective, and does not call `checkpoint`. Two calls of `MPI_Comm_split`, each on 31 bits of a hash of
/// the device's identity, group the ranks that have the same device.
bool any_ranks_share_a_device(const Communicator& comm, const DeviceIdentity& own) {
  const std::size_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(own.data()), own.size()});
  MPI_Comm similar = MPI_COMM_NULL;
  MPI_Comm same = MPI_COMM_NULL;
  check(MPI_Comm_split(comm.handle, static_cast<int>(hash & INT_MAX), 0, &similar), "MPI_Comm_split");
  check(MPI_Comm_split(similar, static_cast<int>((hash >> 32U) & INT_MAX), 0, &same), "MPI_Comm_split");
  int sharers = 0;
  MPI_Comm_size(same, &sharers);
  MPI_Comm_free(&same);
  MPI_Comm_free(&similar);
  return on_any_rank(comm, sharers > 1);
}

template <class Known>
std::vector<NcclPeer> peers_missing_from(const Known& known, std::span<const NcclPeer> peers) {
  std::vector<NcclPeer> missing;
  std::ranges::copy_if(peers, std::back_inserter(missing),
                       [&](const NcclPeer& peer) { return !known.contains(peer.nccl_rank); });
  return missing;
}

}  // namespace

/// The groups that no thread has taken. They stay until `MPI_Finalize`, or until they are idle and another
/// group starts NCCL.
struct NcclGroup::Registry {
  using Groups = std::list<std::unique_ptr<NcclGroup>>;

  /// The caller destroys them, outside the lock.
  template <class Predicate>
  Groups extract_if(const Predicate& wanted) {
    Groups found;
    const std::scoped_lock lock(mutex);
    for (auto next = groups.begin(); next != groups.end();) {
      if (const auto group = next++; wanted(**group)) found.splice(found.end(), groups, group);
    }
    return found;
  }

  std::mutex mutex;
  Groups groups;
};

NcclGroup::Registry& NcclGroup::registry() {
  static Registry* const groups = [] {
    at_mpi_finalize(FinalizeStep::EndNccl, []() noexcept {
      registry().extract_if([](const NcclGroup& /*group*/) { return true; });
      wait_for_detached_work();
    });
    return new Registry;
  }();
  return *groups;
}

void NcclGroup::drop_idle_groups() {
  registry().extract_if([](const NcclGroup& group) { return group.nccl_.use_count() == 1; });
}

void NcclGroup::PutBack::operator()(NcclGroup* group) const noexcept {
  std::unique_ptr<NcclGroup> owned(group);
  or_warn("keeping an NCCL communicator", [&] {
    const std::scoped_lock lock(registry().mutex);
    registry().groups.push_back(std::move(owned));
  });
}

NcclGroup::Taken NcclGroup::take(const Communicator& comm, int device) {
  auto fresh = std::make_unique<NcclGroup>(comm, device);
  Registry::Groups known = registry().extract_if([&](const NcclGroup& group) {
    return group.device_ == device && group.processes_.has_same_processes_as(fresh->processes_);
  });
  Taken taken(known.empty() ? nullptr : known.front().release());
  const bool usable = taken && !(taken->nccl_ && taken->nccl_->aborted());
  // One `MPI_MIN` over the id and its negative gives both the least and the greatest id.
  std::array<std::int64_t, 2> least = {usable ? taken->id_ : 0, usable ? -taken->id_ : 0};
  reduce_over_ranks<std::int64_t>(comm, least, MPI_INT64_T, MPI_MIN);
  if (usable && least[0] == -least[1]) return taken;
  const std::unique_ptr<NcclGroup> outdated(taken.release());
  return Taken(fresh.release());
}

std::vector<NcclPeer> NcclGroup::translate(const Communicator& comm, std::span<const int> ranks) const {
  const ProcessGroup theirs(comm.handle);
  std::vector<NcclPeer> peers;
  peers.reserve(ranks.size());
  for (const int rank : ranks) peers.push_back({rank, processes_.rank_of(theirs, rank)});
  return peers;
}

void NcclGroup::prepare(const Communicator& comm, std::span<const NcclPeer> peers,
                        std::span<const NcclPeer> to_time, bool required, Timeout timeout) {
  const bool was_running = nccl_ != nullptr;
  // A step that times out aborts the communicator. If other plans already use the communicator, a step
  // therefore gets at least the default timeout.
  Timeout patience = was_running ? std::max(timeout.value_or(default_timeout), default_timeout)
                                 : timeout.value_or(default_timeout);
  if (comm.size == 1) patience.reset();
  if (!was_running && (required || refusal_.empty())) start(comm, required, patience);
  if (!nccl_) return;

  const std::vector<NcclPeer> strangers = peers_missing_from(connected_, peers);
  const std::vector<NcclPeer> untimed = peers_missing_from(timed_, to_time);
  // The entries are allocated before connecting, so that running out of memory cannot leave a pair recorded
  // on only one of its ranks.
  std::set<int> connected;
  std::map<int, std::optional<std::size_t>> timed;
  for (const NcclPeer& peer : strangers) connected.insert(peer.nccl_rank);
  for (const NcclPeer& peer : untimed) timed[peer.nccl_rank];
  std::array any = {strangers.empty() ? 0 : 1, untimed.empty() ? 0 : 1,
                    peers.size() == to_time.size() ? 0 : 1};
  reduce_over_ranks<int>(comm, any, MPI_INT, MPI_MAX);
  const auto [any_strangers, any_untimed, any_asked] = any;
  if (any_strangers == 0 && any_untimed == 0) return;

  // NCCL runs a communicator's kernels in order, and the time of those that are queued must not count.
  if (was_running && comm.size > 1) {
    if (const auto late =
            run_on_all_ranks(comm, "waiting for the device's earlier work", timeout, [] { wait_for({}); }))
      throw PeerFailed(*late);
  }
  if (const auto failure = connect_nccl(comm, nccl_, strangers, patience)) return give_up(*failure, required);
  connected_.merge(connected);
  if (any_untimed == 0) return;

  const NcclTrial trial = time_nccl(comm, nccl_, untimed, patience);
  if (trial.failure) return give_up(*trial.failure, required);
  for (auto& entry : timed) entry.second = trial.least_bytes;
  timed_.merge(timed);
  if (trial.least_bytes || was_running || any_asked != 0) return;
  nccl_.reset();
  connected_.clear();
  refusal_ = too_slow;
}

void NcclGroup::start(const Communicator& comm, bool required, Timeout timeout) {
  const NcclLibrary* library = nullptr;
  try {
    library = &NcclLibrary::load();
  } catch (const Error& error) {
    if (required) throw Error(fmt::format("the transport 'nccl' was asked for, but {}", error.what()));
  }
  const DeviceIdentity identity = identity_of(device_);
  checkpoint(comm);
  if (on_any_rank(comm, library == nullptr)) {
    refusal_ = "NCCL cannot be loaded on every rank";
    return;
  }
  if (any_ranks_share_a_device(comm, identity)) {
    refusal_ = "some ranks share a GPU";
    return;
  }
  drop_idle_groups();

  const auto nccl = std::make_shared<NcclCommunicator>(*library, device_);
  const auto id = std::make_shared<NcclLibrary::UniqueId>();
  std::optional<Failure> failure =
      run_on_all_ranks(comm, "ncclGetUniqueId", timeout, [=, makes_id = comm.rank == 0] {
        const DeviceScope scope(nccl->device());
        if (makes_id) library->require(library->get_unique_id(id.get()), "ncclGetUniqueId");
      });
  if (failure) return give_up(*failure, required);
  check(MPI_Bcast(id.get(), sizeof *id, MPI_BYTE, 0, comm.handle), "MPI_Bcast");
  // With HCOLL, a broadcast reaches the other ranks only while its root goes on calling MPI.
  check(MPI_Barrier(comm.handle), "MPI_Barrier");
  const int rank = processes_.rank_of(ProcessGroup(comm.handle), comm.rank);
  failure = run_on_all_ranks(comm, "ncclCommInitRank", timeout,
                             [=, ranks = comm.size] { nccl->start(*id, ranks, rank); });
  nccl_ = nccl;
  if (failure) give_up(*failure, required);
}

void NcclGroup::give_up(const Failure& failure, bool required) {
  if (nccl_) std::exchange(nccl_, nullptr)->abort();
  connected_.clear();
  refusal_ = "NCCL could not start";
  if (required) throw PeerFailed(failure);
  warn(fmt::format("bound exchanges go through MPI, since on rank {}, {}", failure.rank, failure.cause()));
}

}  // namespace twinmem::mpi::detail
