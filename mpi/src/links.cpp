#include "links.hpp"

#include <fmt/core.h>

#include <array>
#include <vector>

#include "comm/discovery.hpp"
#include "comm/gpu_support.hpp"

namespace twinmem::mpi::detail {
namespace {

bool mpi_is_gpu_aware(Transport wanted) {
  const Runtime& runtime = twinmem::detail::runtime();
  if (runtime.config.gpu_aware_mpi) return *runtime.config.gpu_aware_mpi;
  return wanted != Transport::Staged && runtime.backend->traits().platform == Platform::Cuda &&
         mpi_takes_cuda_memory();
}

}  // namespace

struct Links::Greeting {
  std::array<char, MPI_MAX_PROCESSOR_NAME> node;
  Transport wanted;
  bool discrete;
  bool simulated;
  bool gpu_aware;
};

Links::Links(const Communicator& comm, Transport wanted, int device)
    : comm_(comm),
      wanted_(wanted),
      device_(device),
      discrete_(runtime().backend->traits().discrete),
      gpu_aware_(mpi_is_gpu_aware(wanted)) {
  if (wanted == Transport::Direct && discrete_ && !gpu_aware_) {
    throw Error(
        "the transport 'direct' was asked for, but this MPI does not report GPU support; if it has it, set "
        "TWINMEM_GPU_AWARE_MPI=on");
  }
}

Links::Link Links::link_to_self() const {
  if (wanted_ == Transport::Staged) return {Way::Staged, "asked for"};
  if (wanted_ == Transport::Direct && discrete_) return {Way::Direct, "asked for"};
  return {Way::Local, "it is this rank"};
}

std::string_view Links::obstacle_to_ipc(const Greeting& own, const Greeting& theirs) {
  if (!own.discrete || !theirs.discrete) return "a rank has no device";
  if (own.simulated != theirs.simulated) return "only one of the devices is simulated";
  for (const Transport wanted : {own.wanted, theirs.wanted}) {
    if (wanted == Transport::Staged || wanted == Transport::Direct) return "another transport was asked for";
  }
  return own.node == theirs.node ? "" : "it is on another node";
}

Links::Link Links::choose(const Greeting& own, const Greeting& theirs, bool ipc_works) {
  const auto asked = [&](Transport transport) {
    return own.wanted == transport || theirs.wanted == transport;
  };
  const bool gpu_aware = own.gpu_aware && theirs.gpu_aware;
  if (asked(Transport::Staged))
    return {Way::Staged, own.wanted == Transport::Staged ? "asked for" : "the peer asked for it"};
  if (!own.discrete || !theirs.discrete) return {Way::Staged, "a rank has no device"};
  if (asked(Transport::Direct)) {
    return gpu_aware ? Link{Way::Direct, "asked for"} : Link{Way::Staged, "MPI is GPU-aware at only one end"};
  }
  if (ipc_works) return {Way::Ipc, "it is on this node, and each can read the other's device memory"};
  std::string_view obstacle = obstacle_to_ipc(own, theirs);
  if (obstacle.empty()) obstacle = "IPC could not be set up";
  return {gpu_aware ? Way::Direct : Way::Staged,
          fmt::format("{}, and MPI is {}GPU-aware", obstacle, gpu_aware ? "" : "not known to be ")};
}

void Links::connect(std::span<const int> peers, Ipc& ipc) {
  std::vector<int> strangers;
  for (const int rank : peers) {
    if (rank == comm_.rank) links_[rank] = link_to_self();
    if (!links_.contains(rank)) strangers.push_back(rank);
  }
  Greeting own = {{}, wanted_, discrete_, runtime().backend->traits().simulated, gpu_aware_};
  int length = 0;
  MPI_Get_processor_name(own.node.data(), &length);
  const std::vector<Greeting> greetings = swap_with(comm_, strangers, std::vector(strangers.size(), own));

  std::vector<Sample> offered(strangers.size());
  for (std::size_t i = 0; i < strangers.size(); ++i) {
    if (obstacle_to_ipc(own, greetings[i]).empty()) offered[i] = sample(device_);
  }
  const std::vector<Sample> samples = swap_with(comm_, strangers, offered);
  std::vector<int> readable(strangers.size());
  for (std::size_t i = 0; i < strangers.size(); ++i) readable[i] = can_read(samples[i], device_) ? 1 : 0;
  const std::vector<int> read_by = swap_with(comm_, strangers, readable);

  // Both ends must remember the meeting, or neither.
  try {
    for (std::size_t i = 0; i < strangers.size(); ++i) {
      const Link& link = links_[strangers[i]] =
          choose(own, greetings[i], readable[i] != 0 && read_by[i] != 0);
      if (link.way == Way::Ipc) ipc.add_peer(strangers[i]);
    }
    checkpoint(comm_);
  } catch (...) {
    for (const int rank : strangers) {
      links_.erase(rank);
      ipc.forget_peer(rank);
    }
    throw;
  }
}

std::string Links::explain(std::span<const int> peers) const {
  constexpr std::array<std::string_view, 4> names = {"local copy", "staged", "ipc", "direct"};
  std::string text;
  for (const int rank : peers) {
    const Link& link = links_.at(rank);
    text +=
        fmt::format("rank {}: {} ({})\n", rank, names.at(static_cast<std::size_t>(link.way)), link.reason);
  }
  return text.empty() ? "no peers\n" : text;
}

}  // namespace twinmem::mpi::detail
