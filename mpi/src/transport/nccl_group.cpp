#include "transport/nccl_group.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <list>
#include <mutex>
#include <twinmem/error.hpp>

#include "comm/extract_if.hpp"
#include "comm/sparse_exchange.hpp"
#include "core/runtime.hpp"
#include "transport/nccl_threads.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Each step of starting NCCL may take this long, if the plan has no timeout.
constexpr std::chrono::duration<double> default_timeout(120);

/// Call this only directly after an agreement, so that no rank can have thrown in between. Two calls of
/// `MPI_Comm_split`, each on 31 bits of a hash of the device's identity, group the ranks that have the same
/// device.
bool any_ranks_share_a_device(Collective& collective, const DeviceIdentity& own) {
  const Communicator& comm = collective.comm();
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
  return collective.any(sharers > 1);
}

template <class Predicate>
std::vector<NcclPeer> peers_where(std::span<const NcclPeer> peers, const Predicate& wanted) {
  std::vector<NcclPeer> found;
  std::ranges::copy_if(peers, std::back_inserter(found), wanted);
  return found;
}

/// Returns null if NCCL cannot be loaded, unless it is `required`.
const NcclLibrary* try_to_load_nccl(bool required) {
  try {
    return &NcclLibrary::load();
  } catch (const Error& error) {
    if (required) throw Error(fmt::format("the transport 'nccl' was asked for, but {}", error.what()));
    return nullptr;
  }
}

constexpr std::string_view not_loadable = "NCCL cannot be loaded on every rank";

}  // namespace

/// Holds the groups that no thread has acquired. They stay until `MPI_Finalize`, or until they are idle and
/// another group starts NCCL.
struct NcclGroup::Registry {
  using Groups = std::list<std::unique_ptr<NcclGroup>>;

  /// Removes the wanted groups and returns them, so that the caller destroys them outside the lock.
  template <class Predicate>
  Groups extract_if(const Predicate& wanted) {
    const std::scoped_lock lock(mutex);
    return detail::extract_if(groups,
                              [&](const std::unique_ptr<NcclGroup>& group) { return wanted(*group); });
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

void NcclGroup::ReturnToRegistry::operator()(NcclGroup* group) const noexcept {
  std::unique_ptr<NcclGroup> owned(group);
  or_warn("keeping an NCCL communicator", [&] {
    const std::scoped_lock lock(registry().mutex);
    registry().groups.push_back(std::move(owned));
  });
}

NcclGroup::ExclusivePtr NcclGroup::acquire(Collective& collective, int device, Request& request) {
  auto fresh = std::make_unique<NcclGroup>(collective.comm(), device);
  Registry::Groups known = registry().extract_if([&](const NcclGroup& group) {
    return group.device_ == device && group.processes_.has_same_processes_as(fresh->processes_);
  });
  ExclusivePtr group(known.empty() ? nullptr : known.front().release());
  const bool usable = group && !(group->nccl_ && group->nccl_->aborted());
  if (usable) group->find_nccl_ranks(collective.comm(), request.peers);
  const bool has_peers = !request.peers.empty();
  const bool has_work = !usable || group->has_work_for(request);
  const bool cannot_load = has_peers && has_work && try_to_load_nccl(request.required) == nullptr;
  const std::int64_t id = usable ? group->id_ : 0;
  const auto [least_id, negated_most_id, any_peers, any_work, any_cannot_load, any_required] =
      collective.agree({id, -id, has_peers ? -1 : 0, has_work ? -1 : 0, cannot_load ? -1 : 0,
                        has_peers && request.required ? -1 : 0});
  if (any_peers == 0) return group;

  // A new group replaces one that any rank lacks, or whose communicator any rank has aborted.
  const bool is_new = least_id == 0 || least_id != -negated_most_id;
  if (is_new) {
    const std::unique_ptr<NcclGroup> outdated(group.release());
    group.reset(fresh.release());
    group->find_nccl_ranks(collective.comm(), request.peers);
  }
  request.required = any_required != 0;
  if (any_cannot_load != 0 && !request.required) {
    group->why_not_running_ = not_loadable;
  } else if (is_new || any_work != 0) {
    group->prepare(collective, request);
  }
  return group;
}

void NcclGroup::find_nccl_ranks(const Communicator& comm, std::span<NcclPeer> peers) const {
  const ProcessGroup theirs(comm.handle);
  for (NcclPeer& peer : peers) peer.nccl_rank = processes_.rank_of(theirs, peer.rank);
}

bool NcclGroup::has_work_for(const Request& request) const {
  if (!nccl_) return request.required || why_not_running_.empty();
  return std::ranges::any_of(request.peers, [&](const NcclPeer& peer) {
    return !connected_.contains(peer.nccl_rank) || (!peer.is_requested && !timed_.contains(peer.nccl_rank));
  });
}

void NcclGroup::prepare(Collective& collective, const Request& request) {
  const auto& [peers, required, timeout] = request;
  const bool was_running = nccl_ != nullptr;
  // A step that times out aborts the communicator. If other plans already use the communicator, a step
  // therefore gets at least the default timeout.
  Timeout step_timeout = was_running ? std::max(timeout.value_or(default_timeout), default_timeout)
                                     : timeout.value_or(default_timeout);
  if (collective.size() == 1) step_timeout.reset();
  if (!was_running && (required || why_not_running_.empty())) start(collective, required, step_timeout);
  if (!nccl_) return;

  const std::vector<NcclPeer> unconnected =
      peers_where(peers, [&](const NcclPeer& peer) { return !connected_.contains(peer.nccl_rank); });
  const std::vector<NcclPeer> untimed = peers_where(
      peers, [&](const NcclPeer& peer) { return !peer.is_requested && !timed_.contains(peer.nccl_rank); });
  // The entries are allocated before connecting, so that running out of memory cannot leave a pair recorded
  // on only one of its ranks.
  std::set<int> connected;
  std::map<int, std::optional<std::size_t>> timed;
  for (const NcclPeer& peer : unconnected) connected.insert(peer.nccl_rank);
  for (const NcclPeer& peer : untimed) timed[peer.nccl_rank];
  const Collective::Values least = collective.agree(
      {untimed.empty() ? 0 : -1, std::ranges::any_of(peers, &NcclPeer::is_requested) ? -1 : 0});
  const bool any_untimed = least[0] != 0;
  const bool any_requested = least[1] != 0;

  // NCCL runs a communicator's kernels in order, and the time of those that are queued must not count.
  if (was_running && collective.size() > 1) {
    if (const auto late = run_on_all_ranks(collective, "waiting for the device's earlier work", timeout,
                                           [] { runtime().streams.wait_all(); }))
      throw PeerFailed(*late);
  }
  if (const auto failure = connect_nccl(collective, nccl_, unconnected, step_timeout))
    return give_up(*failure, required);
  connected_.merge(connected);
  if (!any_untimed) return;

  const NcclTrial trial = time_nccl(collective, nccl_, untimed, step_timeout);
  if (trial.failure) return give_up(*trial.failure, required);
  for (auto& entry : timed) entry.second = trial.min_bytes;
  timed_.merge(timed);
  if (trial.min_bytes || was_running || any_requested) return;
  nccl_.reset();
  connected_.clear();
  why_not_running_ = too_slow;
}

void NcclGroup::start(Collective& collective, bool required, Timeout timeout) {
  const Communicator& comm = collective.comm();
  const NcclLibrary* const library = try_to_load_nccl(required);
  const DeviceIdentity identity = runtime().backend->devices().identity(device_);
  if (collective.any(library == nullptr)) {
    why_not_running_ = not_loadable;
    return;
  }
  if (any_ranks_share_a_device(collective, identity)) {
    why_not_running_ = "some ranks share a GPU";
    return;
  }
  registry().extract_if([](const NcclGroup& idle) { return idle.nccl_.use_count() == 1; });

  const auto nccl = std::make_shared<NcclCommunicator>(*library, device_);
  const auto id = std::make_shared<ncclUniqueId>();
  std::optional<Failure> failure =
      run_on_all_ranks(collective, "ncclGetUniqueId", timeout, [=, makes_id = comm.rank == 0] {
        const DeviceScope scope(runtime().backend->devices(), nccl->device());
        if (makes_id) library->require(library->get_unique_id(id.get()), "ncclGetUniqueId");
      });
  if (failure) return give_up(*failure, required);
  check(MPI_Bcast(id.get(), sizeof *id, MPI_BYTE, 0, comm.handle), "MPI_Bcast");
  // With HCOLL, a broadcast reaches the other ranks only while its root goes on calling MPI.
  check(MPI_Barrier(comm.handle), "MPI_Barrier");
  const int rank = processes_.rank_of(ProcessGroup(comm.handle), comm.rank);
  failure = run_on_all_ranks(collective, "ncclCommInitRank", timeout,
                             [=, ranks = comm.size] { nccl->start(*id, ranks, rank); });
  nccl_ = nccl;
  if (failure) give_up(*failure, required);
}

void NcclGroup::give_up(const Failure& failure, bool required) {
  if (nccl_) std::exchange(nccl_, nullptr)->abort();
  connected_.clear();
  why_not_running_ = "NCCL could not start";
  if (required) throw PeerFailed(failure);
  warn(fmt::format("bound exchanges go through MPI, since on rank {}, {}", failure.rank, failure.cause()));
}

}  // namespace twinmem::mpi::detail
