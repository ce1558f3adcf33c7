#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <memory>

#include "comm/calls.hpp"
#include "services/flags.hpp"
#include "services/sharing.hpp"
#include "transport/peer_flags.hpp"

namespace twinmem::mpi::detail {

/// A flag for each of a plan's outboxes, which the sender's stream raises once it has packed, and which the
/// receivers' streams wait on. So no host waits for a pack, and ranks that share a GPU need one turn on it.
///
/// A receiver hears of a value only after the sender has queued its raising, so no wait lacks its end.
class OutboxFlags {
 public:
  explicit OutboxFlags(int device) : device_(device) {}
  OutboxFlags(const OutboxFlags&) = delete;
  OutboxFlags& operator=(const OutboxFlags&) = delete;
  /// This rank's kernels have finished, or never will.
  ~OutboxFlags();

  /// What peers open. All zeros if there can be no flags here.
  SharedHandle offer();
  /// False if the peer's flags are out of reach.
  bool open(int rank, const SharedHandle& handle);
  void close(int rank) noexcept;
  bool shared_with(int rank) const { return theirs_.contains(rank); }

  /// Gives the value that the outbox's flag has once the stream has got this far.
  Flag raise(std::size_t outbox, const StreamRef& stream);
  /// The step that makes `stream` wait for that peer's outbox. The stream's results then depend on that peer.
  FlagStep wait_for(int rank, std::size_t outbox, Flag value, const StreamRef& stream);

 private:
  int device_;
  Flag latest_ = 0;
  std::array<Flag, max_outboxes> raised_ = {};  // the latest value that a stream was given for each
  std::unique_ptr<SharedPages> own_;
  std::map<int, std::shared_ptr<PeerFlags>> theirs_;
};

}  // namespace twinmem::mpi::detail
