#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <memory>

#include "core/runtime.hpp"
#include "transport/ipc_memory.hpp"
#include "transport/ipc_outboxes.hpp"

namespace twinmem::mpi::detail {

/// Gives each of a plan's outboxes a flag in shared host memory. The sender's stream raises the flag once it
/// has packed, and the receivers' streams wait for it, so no host waits for a packing kernel.
///
/// A receiver learns a flag's next value only after the sender has queued the write, so every wait ends.
class OutboxFlags {
 public:
  explicit OutboxFlags(int device) : device_(device) {}
  OutboxFlags(const OutboxFlags&) = delete;
  OutboxFlags& operator=(const OutboxFlags&) = delete;
  /// This rank's kernels must have finished.
  ~OutboxFlags();

  /// Returns the handle that peers open. It names nothing if this rank cannot have flags.
  IpcHandle handle();
  /// Maps a peer's flags, unless they are mapped already. Returns false if they cannot be mapped.
  bool open(int rank, const IpcHandle& handle);

  /// Makes the stream raise that outbox's flag, and returns the value that the flag then has.
  Flag raise(std::size_t outbox, const StreamRef& stream);
  /// Returns the step that makes `stream` wait for a peer's outbox. The stream's results then depend on that
  /// peer.
  StreamMemOp make_wait_op(int rank, std::size_t outbox, Flag value, const StreamRef& stream);

  /// Lets the peers' streams go on after this rank's device has failed, and tells their hosts which exchanges
  /// it has not packed.
  void end_peers_waits() noexcept;
  /// Records that the plan has been destroyed. A peer's failure that no call has thrown ends the process.
  void disown_results() noexcept;

  /// Returns true if any stream of this process may be waiting for a peer's outbox.
  static bool any_stream_may_wait() noexcept;

 private:
  class PeerFlags;
  struct AwaitedPeers;

  int device_;
  Flag latest_ = 0;
  bool has_ended_waits_ = false;
  std::array<Flag, max_outboxes> raised_ = {};  // It has the latest value that was queued for each outbox.
  std::unique_ptr<IpcAllocation> own_;
  std::map<int, std::shared_ptr<PeerFlags>> theirs_;
};

}  // namespace twinmem::mpi::detail
