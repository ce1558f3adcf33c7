#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "comm/process_group.hpp"
#include "transport/nccl_trial.hpp"

namespace twinmem::mpi::detail {

/// NCCL for one set of processes, which all their plans and sums share whatever the order of their ranks.
/// Kernels of several communicators can wait for each other for ever, and each takes seconds to start and
/// hundreds of MiB. All ranks agree on whether NCCL is running, and both ranks of a pair agree on whether
/// they have been connected and timed.
///
/// The calls that take a `Communicator` are collective, inside `collectively`.
class NcclGroup {
 public:
  struct PutBack {
    void operator()(NcclGroup* group) const noexcept;
  };
  /// Exclusive use of a group. No other thread can take the group until this pointer is destroyed.
  using Taken = std::unique_ptr<NcclGroup, PutBack>;

  /// Gives the group of these ranks, or a new one if any rank lacks it or has aborted its communicator.
  static Taken take(const Communicator& comm, int device);

  NcclGroup(const Communicator& comm, int device) : processes_(comm.handle), device_(device), id_(comm.id) {}

  /// Starts NCCL if need be, and connects this rank to those peers. It times those in `to_time`, which are
  /// among them, unless it has done so before. If NCCL cannot be used, that is an error where it is
  /// `required`, and otherwise `communicator` is null.
  void prepare(const Communicator& comm, std::span<const NcclPeer> peers, std::span<const NcclPeer> to_time,
               bool required, Timeout timeout);

  /// Not collective.
  std::vector<NcclPeer> translate(const Communicator& comm, std::span<const int> ranks) const;
  const std::shared_ptr<NcclCommunicator>& communicator() const { return nccl_; }
  /// Why there is no communicator.
  std::string_view refusal() const { return refusal_; }
  /// As `NcclTrial::least_bytes`, for a peer that has been timed.
  std::optional<std::size_t> least_bytes(const NcclPeer& peer) const { return timed_.at(peer.nccl_rank); }

  static constexpr std::string_view too_slow = "NCCL was not found to be faster than staging";

 private:
  struct Registry;
  static Registry& registry();
  static void drop_idle_groups();

  void start(const Communicator& comm, bool required, Timeout timeout);
  void give_up(const Failure& failure, bool required);

  ProcessGroup processes_;  // in the order of NCCL's ranks
  int device_;
  std::int64_t id_;
  std::shared_ptr<NcclCommunicator> nccl_;
  std::string_view refusal_;
  // `connected_` and `timed_` are keyed by the peer's NCCL rank.
  std::set<int> connected_;
  std::map<int, std::optional<std::size_t>> timed_;
};

}  // namespace twinmem::mpi::detail
