// An outbox is a device buffer into which a rank packs a plain exchange, and which its peers read in place.
// This file records which outboxes each peer is reading or has mapped, and keeps this rank's mappings of the
// peers'.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "comm/deferred_release.hpp"
#include "comm/requests.hpp"
#include "transport/ipc_device_buffer.hpp"

namespace twinmem::mpi::detail {

inline constexpr std::size_t max_outboxes = 256;

using OutboxSet = std::bitset<max_outboxes>;

/// Lists what has changed since a rank's last control message to one peer.
struct OutboxUpdates {
  OutboxSet read;      ///< has the peer's outboxes that the rank has finished reading
  OutboxSet outgrown;  ///< has the rank's own outboxes that are too small, and that the peer must unmap
  OutboxSet unmapped;  ///< has the peer's outboxes that the rank has unmapped
};

/// This control message travels through MPI in place of the data.
struct OutboxMessage {
  static constexpr std::uint64_t no_outbox = max_outboxes;

  std::uint64_t outbox = no_outbox;
  std::uint64_t offset = 0;
  IpcHandle handle = {};
  OutboxUpdates updates;
  /// The data is packed once the outbox's flag has this value. Zero means that it is packed already.
  std::uint64_t flag_value = 0;
};

/// Holds one plan's outboxes, and its mappings of its peers' outboxes.
class Outboxes final : public DeferredRelease {
 public:
  Outboxes(std::shared_ptr<OwnedCommunicator> comm, int device) : comm_(std::move(comm)), device_(device) {}

  /// The rank becomes a peer at the next call of `reset` that lists it.
  void add_peer(int rank);

  /// Returns an outbox that no peer is reading. If none is large enough, it allocates one, and the free ones
  /// count as outgrown.
  std::size_t acquire(std::size_t bytes);
  std::byte* data(std::size_t outbox) const { return outboxes_[outbox].data(); }
  /// Returns the control message for data at `offset`. The outbox is in use until that peer has read it.
  OutboxMessage message_for(int rank, std::size_t outbox, std::size_t offset);

  /// Applies a peer's control message, and returns the address of the peer's data.
  std::byte* accept(int rank, const OutboxMessage& message);
  void finished_reading(int rank, std::size_t outbox) { peers_.at(rank).updates.read.set(outbox); }
  /// Returns true if an outgrown outbox has been freed or unmapped since the last call.
  bool take_has_dropped_memory() { return std::exchange(has_dropped_memory_, false); }

  /// Unmaps the outboxes of all other ranks than these. No kernel may be reading any outbox.
  void unmap_all_but(std::span<const int> ranks) noexcept;
  /// Marks every outbox as free. All ranks must have finished reading, and have called `unmap_all_but`.
  void reset(std::span<const int> ranks) noexcept;

  /// Starts the end of the plan. Once the plan's kernels have finished, `try_release` unmaps the peers'
  /// outboxes, and succeeds once each peer has said that it has unmapped this rank's.
  void begin_release() noexcept;
  bool try_release(const ReleaseLimits& limits) noexcept override;
  void free_requests() noexcept override { unmapped_messages_.free(); }

 private:
  struct Peer {
    bool agreed = false;  ///< both ranks know that they are peers
    OutboxSet reading;    ///< has this rank's outboxes that the peer may be reading
    OutboxSet mapped;     ///< has this rank's outboxes that the peer may have mapped
    OutboxUpdates updates;
    std::map<std::uint64_t, IpcDeviceMapping> mappings;
  };
  enum class State : std::uint8_t { Open, Closed, Unmapped, NeverFreed };

  /// Frees the outgrown outboxes that no peer has mapped.
  void free_outgrown() noexcept;
  /// Posts a receive for each peer's message that it has unmapped this rank's outboxes.
  void post_receives();

  std::shared_ptr<OwnedCommunicator> comm_;
  int device_;
  std::vector<IpcDeviceBuffer> outboxes_;
  OutboxSet outgrown_;
  bool has_dropped_memory_ = false;
  std::map<int, Peer> peers_;
  State state_ = State::Open;
  Requests unmapped_messages_;
};

}  // namespace twinmem::mpi::detail
