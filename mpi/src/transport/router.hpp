#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "transport/channel.hpp"

namespace twinmem::mpi::detail {

/// Owns a plan's channels, and is the one place that chooses among them.
class Router {
 public:
  /// Throws `Error` if `direct` is forced on an MPI that is not GPU-aware.
  Router(const Communicator& comm, Transport wanted, int device, Timeout timeout);

  /// Collective, inside `collectively`. Chooses a channel for each peer that is new. If it throws, nothing
  /// has changed.
  void connect(std::span<const int> peers);
  /// Collective, inside `collectively`. Chooses the channels for bound exchanges with peers that are
  /// connected.
  void connect_for_binding(std::span<const int> peers);
  /// No rank has an exchange in flight, or a kernel of one running.
  void all_quiet() noexcept;

  struct Choice {
    Channel* channel;
    Framing framing;
  };
  /// The peer's channel, or the one that stands in for it.
  Choice choose(int rank, const Cargo& cargo) const;
  std::span<const std::unique_ptr<Channel>> channels() const { return channels_; }
  bool allows_copies_in_place(int rank) const { return links_.at(rank).channel->allows_copies_in_place(); }

  /// A line for each peer.
  std::string explain(std::span<const int> peers) const;

 private:
  struct Link {
    Channel* channel;
    std::string reason;
    Greeting theirs;
    std::size_t least_bytes;
  };

  std::vector<Meeting> meet(std::span<const int> strangers) const;
  void offer(Channel& channel, std::vector<Meeting>& unserved, Use use);

  const Communicator& comm_;
  Greeting own_;
  std::vector<std::unique_ptr<Channel>> channels_;  // best first
  std::map<int, Link> links_;
  std::map<int, Link> bound_links_;  // as of the latest binding
};

}  // namespace twinmem::mpi::detail
