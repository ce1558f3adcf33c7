#include "transport/router.hpp"

#include <fmt/core.h>

#include <array>

#include "comm/discovery.hpp"
#include "comm/gpu_support.hpp"
#include "services/device.hpp"

namespace twinmem::mpi::detail {

namespace {

/// A peer gets the first that can serve it. The last serves all, and stands in for the others.
constexpr std::array channels_by_preference = {make_nccl_channel, make_local_channel, make_ipc_channel,
                                               make_direct_channel, make_staged_channel};

GpuSupport own_gpu_support(Transport wanted) {
  if (const std::optional<bool> vouched = settings().gpu_aware_mpi)
    return *vouched ? GpuSupport::Complete : GpuSupport::NotReported;
  const bool matters = wanted != Transport::Staged && backend_traits().discrete;
  return matters ? gpu_support_of_mpi() : GpuSupport::NotReported;
}

Greeting own_greeting(Transport wanted) {
  const BackendTraits& traits = backend_traits();
  Greeting own = {
      {}, wanted, traits.discrete, traits.simulated, own_gpu_support(wanted), any_thread_may_call_mpi()};
  int length = 0;
  MPI_Get_processor_name(own.node.data(), &length);
  return own;
}

}  // namespace

Router::Router(const Communicator& comm, Transport wanted, int device, Timeout timeout)
    : comm_(comm), own_(own_greeting(wanted)) {
  if (wanted == Transport::Direct && own_.has_device && !allows_direct(own_.gpu_support)) {
    throw Error(
        fmt::format("the transport 'direct' was asked for, but {}; if MPI does take device memory, set "
                    "TWINMEM_GPU_AWARE_MPI=on",
                    describe(own_.gpu_support)));
  }
  for (const auto make : channels_by_preference) channels_.push_back(make({comm, device, timeout}));
}

std::vector<Meeting> Router::meet(std::span<const int> strangers) const {
  const std::vector<Greeting> theirs = swap_with(comm_, strangers, std::vector(strangers.size(), own_));
  std::vector<Meeting> meetings;
  meetings.reserve(strangers.size());
  for (std::size_t i = 0; i < strangers.size(); ++i)
    meetings.push_back({Use::Plain, strangers[i], strangers[i] == comm_.rank, own_, theirs[i]});
  return meetings;
}

/// Links the peers that the channel serves, and takes them out of `unserved`.
void Router::offer(Channel& channel, std::vector<Meeting>& unserved, Use use) {
  std::map<int, Link>& links = use == Use::Plain ? links_ : bound_links_;
  std::map<int, Verdict> verdicts;
  std::vector<int> accepted;
  for (const Meeting& meeting : unserved) {
    verdicts[meeting.rank] = channel.judge(meeting);
    if (verdicts[meeting.rank].serves) accepted.push_back(meeting.rank);
  }
  for (auto& [rank, verdict] : channel.try_out(accepted, use)) verdicts[rank] = std::move(verdict);
  for (Meeting& meeting : unserved) {
    Verdict& verdict = verdicts[meeting.rank];
    if (verdict.serves) {
      links[meeting.rank] = {&channel, verdict.reason + meeting.remark, meeting.theirs, verdict.least_bytes};
      if (use == Use::Plain) channel.add_peer(meeting.rank);
    } else if (verdict.surprising) {
      meeting.remark = fmt::format("; not {}, since {}", channel.name(), verdict.reason);
    } else if (!verdict.reason.empty()) {
      meeting.passed_over = std::move(verdict.reason);
    }
  }
  std::erase_if(unserved, [&](const Meeting& meeting) { return links.contains(meeting.rank); });
}

void Router::connect(std::span<const int> peers) {
  for (const auto& channel : channels_) channel->keep_only(peers);
  std::vector<int> strangers;
  for (const int rank : peers) {
    if (!links_.contains(rank)) strangers.push_back(rank);
  }
  // Both ends must remember the meeting, or neither.
  try {
    std::vector<Meeting> unserved = meet(strangers);
    for (const auto& channel : channels_) offer(*channel, unserved, Use::Plain);
    checkpoint(comm_);
  } catch (...) {
    for (const int rank : strangers) {
      if (const auto link = links_.extract(rank)) link.mapped().channel->forget_peer(rank);
    }
    throw;
  }
}

void Router::connect_for_binding(std::span<const int> peers) {
  bound_links_.clear();
  std::vector<Meeting> unserved;
  for (const int rank : peers)
    unserved.push_back({Use::Bound, rank, rank == comm_.rank, own_, links_.at(rank).theirs});
  for (const auto& channel : channels_) offer(*channel, unserved, Use::Bound);
}

void Router::all_quiet() noexcept {
  for (const auto& channel : channels_) channel->all_quiet();
}

Router::Choice Router::choose(int rank, const Cargo& cargo) const {
  const Link& link = (cargo.use == Use::Plain ? links_ : bound_links_).at(rank);
  std::optional<Framing> stand_in = link.channel->stand_in_for(cargo);
  if (!stand_in && cargo.bytes < link.least_bytes) stand_in = Framing{};
  return stand_in ? Choice{channels_.back().get(), *stand_in} : Choice{link.channel, {}};
}

std::string Router::explain(std::span<const int> peers) const {
  std::string text;
  for (const int rank : peers) {
    const Link& link = links_.at(rank);
    text += fmt::format("rank {}: {} ({})", rank, link.channel->name(), link.reason);
    if (const auto found = bound_links_.find(rank); found != bound_links_.end()) {
      const Link& bound = found->second;
      const bool has_own_reason = link.reason.find(bound.reason) == std::string::npos;
      if (bound.channel != link.channel) {
        text += fmt::format("; bound exchanges use {}", bound.channel->name());
        if (has_own_reason) text += fmt::format(" ({})", bound.reason);
      } else if (has_own_reason) {
        text += fmt::format("; for bound exchanges, {}", bound.reason);
      }
    }
    text += '\n';
  }
  return text.empty() ? "no peers\n" : text;
}

}  // namespace twinmem::mpi::detail
