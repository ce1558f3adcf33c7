#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "comm/process_group.hpp"
#include "transport/nccl_trial.hpp"

namespace twinmem::mpi::detail {

/// Keeps the one NCCL communicator that all plans and sums of a set of processes share, whatever the order of
/// their ranks. Kernels of several communicators can wait for each other for ever, and each communicator
/// takes seconds to start and hundreds of MiB. All ranks agree on whether NCCL is running, and both ranks of
/// a pair agree on whether they have been connected and timed.
class NcclGroup {
 public:
  struct Request {
    std::vector<NcclPeer> peers = {};
    /// If this is set, a failure to start NCCL is an error, and not a reason to use another transport.
    bool required = false;
    Timeout timeout = {};
  };
  struct ReturnToRegistry {
    void operator()(NcclGroup* group) const noexcept;
  };
  /// No other thread can acquire a group until this pointer is destroyed.
  using ExclusivePtr = std::unique_ptr<NcclGroup, ReturnToRegistry>;

  /// Returns the group of the collective's ranks, and fills in the peers' NCCL ranks. If any rank has a peer,
  /// it starts NCCL, connects the peers, and times those that have not requested NCCL, unless that has been
  /// done. When nothing is left to do, this takes one agreement. If no rank has a peer, the result may be
  /// null.
  static ExclusivePtr acquire(Collective& collective, int device, Request& request);

  NcclGroup(const Communicator& comm, int device) : processes_(comm.handle), device_(device), id_(comm.id) {}

  /// Returns null if NCCL is not running.
  const std::shared_ptr<NcclCommunicator>& communicator() const { return nccl_; }
  std::string_view why_not_running() const { return why_not_running_; }
  /// Returns `NcclTrial::min_bytes` for a peer that has been timed.
  std::optional<std::size_t> min_bytes(const NcclPeer& peer) const { return timed_.at(peer.nccl_rank); }

  static constexpr std::string_view too_slow = "NCCL was not found to be faster than staging";

 private:
  struct Registry;
  static Registry& registry();

  void find_nccl_ranks(const Communicator& comm, std::span<NcclPeer> peers) const;
  bool has_work_for(const Request& request) const;
  void prepare(Collective& collective, const Request& request);
  void start(Collective& collective, bool required, Timeout timeout);
  void give_up(const Failure& failure, bool required);

  ProcessGroup processes_;  // The processes are in the order of NCCL's ranks.
  int device_;
  std::int64_t id_;
  std::shared_ptr<NcclCommunicator> nccl_;
  std::string_view why_not_running_;
  // These two are keyed by the peer's NCCL rank.
  std::set<int> connected_;
  std::map<int, std::optional<std::size_t>> timed_;
};

}  // namespace twinmem::mpi::detail
