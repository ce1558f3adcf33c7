#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "ipc.hpp"

namespace twinmem::mpi::detail {

enum class Way : std::uint8_t { Local, Staged, Ipc, Direct };

/// How device fields reach each peer. Both ends of a link decide from the same facts, so they agree.
class Links {
 public:
  /// Collective. Throws on every rank if one forces `direct` on an MPI that is not GPU-aware.
  Links(const Communicator& comm, Transport wanted, int device);

  /// Meets the peers that are new; each of them makes the same call.
  void connect(std::span<const int> peers, Ipc& ipc);

  Way way(int rank) const { return links_.at(rank).way; }
  std::string explain(std::span<const int> peers) const;

 private:
  struct Greeting;
  struct Link {
    Way way;
    std::string reason;
  };

  Link link_to_self() const;
  static std::string_view obstacle_to_ipc(const Greeting& own, const Greeting& theirs);
  static Link choose(const Greeting& own, const Greeting& theirs, bool ipc_works);

  const Communicator& comm_;
  Transport wanted_;
  int device_;
  bool discrete_;
  bool gpu_aware_;
  std::map<int, Link> links_;
};

}  // namespace twinmem::mpi::detail
