// The books of the `ipc` transport: which of a rank's shared buffers each peer is reading, and its mappings
// of theirs.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "comm/deferred_close.hpp"
#include "services/sharing.hpp"

namespace twinmem::mpi::detail {

inline constexpr std::size_t max_outboxes = 256;

using OutboxSet = std::bitset<max_outboxes>;

/// What a rank has to tell a peer about outboxes, since its last notice.
struct News {
  OutboxSet finished;  ///< the peer's, which it has read
  OutboxSet retired;   ///< its own, which have been outgrown, so that the peer is to close them
  OutboxSet closed;    ///< the peer's, which it has closed
};

/// What travels through MPI in place of the data.
struct Notice {
  static constexpr std::uint64_t nothing = max_outboxes;

  std::uint64_t outbox = nothing;
  std::uint64_t offset = 0;
  SharedHandle handle = {};
  News news;
  std::uint64_t packed_at =
      0;  ///< the value of the outbox's flag once the message is whole; zero if it is now
};

/// One plan's outboxes, and its mappings of its peers'.
class Outboxes {
 public:
  Outboxes(const Communicator& comm, int device) : comm_(comm), device_(device) {}
  Outboxes(const Outboxes&) = delete;
  Outboxes& operator=(const Outboxes&) = delete;
  /// This rank's kernels must have finished with every outbox. Its own are freed later, once each peer has
  /// said that it has closed them.
  ~Outboxes();

  void add_peer(int rank);
  void forget_peer(int rank) noexcept { peers_.erase(rank); }

  /// An outbox that no peer is reading. Hand it to at least one, or it stays free. If it must be made, the
  /// free ones are too small, and are retired.
  std::size_t claim(std::size_t bytes);
  std::byte* data(std::size_t outbox) const { return (*outboxes_)[outbox].data(); }
  void lend(std::size_t outbox, int rank) {
    peers_.at(rank).lent.set(outbox);
    peers_.at(rank).mapped.set(outbox);
  }
  /// The notice for a message at `offset`, which also carries the news.
  Notice notice(int rank, std::size_t outbox, std::size_t offset);

  /// Takes in a peer's notice, and gives the address of its message.
  std::byte* read(int rank, const Notice& notice);
  void finished_reading(int rank, std::size_t outbox) { peers_.at(rank).news.finished.set(outbox); }

  /// Closes the outboxes of all but these ranks. No kernel is reading any.
  void keep_only(std::span<const int> ranks) noexcept;
  /// Every rank has finished reading everything, and has called `keep_only`.
  void reset() noexcept;

 private:
  struct Peer {
    OutboxSet lent;
    OutboxSet mapped;  ///< this rank's, which it may have open
    News news;
    std::map<std::uint64_t, PeerMapping> mappings;
    bool current = true;  ///< if not, no notices pass between the two
  };

  /// Frees the retired outboxes that no peer has open.
  void free_retired() noexcept;

  Communicator comm_;
  int device_;
  std::shared_ptr<std::vector<DeviceBuffer>> outboxes_ = std::make_shared<std::vector<DeviceBuffer>>();
  OutboxSet retired_;
  DeferredClose close_;
  std::map<int, Peer> peers_;
};

}  // namespace twinmem::mpi::detail
