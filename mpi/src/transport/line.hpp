// A transport's part in a bound exchange.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "comm/communicator.hpp"
#include "comm/failure.hpp"
#include "transport/feed.hpp"

namespace twinmem::mpi::detail {

/// What a line needs from the thread that looks after bound exchanges, while it has a round in flight.
enum class Care : std::uint8_t {
  None,   ///< it waits for nobody
  Watch,  ///< a look now and then, in case a peer never comes
  Serve   ///< its data moves only while the thread is at it
};

/// How far a line has got. It is waiting for a peer while `begun` is the greater.
struct Progress {
  std::uint64_t begun = 0;  ///< rounds that this rank's stream has reached
  std::uint64_t over = 0;   ///< those in which nothing is missing any more
  std::uint64_t steps = 0;  ///< goes up whenever anything moves within a round

  bool operator==(const Progress&) const = default;
};

/// A channel's buffers and signals for one bound exchange. A round is `send` for each chunk and then
/// `receive` for each, and a stream has passed one round before it begins the next.
class Line {
 public:
  Line() = default;
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;
  virtual ~Line() = default;

  // On the user's thread. The first three only put work on a stream, which may be captured.

  /// Follows the packing of that chunk. It holds the stream up for no peer.
  virtual void send(std::size_t /*chunk*/, Feed& /*feed*/) {}
  /// Comes before its unpacking.
  virtual void receive(std::size_t /*chunk*/, Feed& /*feed*/) {}
  /// Makes the stream follow whatever `send` has put on others, since no fork may cross the edge of a graph.
  virtual void gather_on(const StreamRef& /*stream*/) {}
  virtual Care care() const { return Care::None; }
  /// True if a peer's `let_go` may lose data of rounds that the peer has finished, or send wrong data, and if
  /// another line's `let_go` may let this one's stream go on.
  virtual bool aborts_communicator() const { return false; }
  /// Null unless what has arrived may be wrong, because another line has aborted the communicator.
  virtual const Failure* trouble() const { return nullptr; }

  // On one thread at a time, which makes no CUDA call. None blocks.

  /// Notes what the stream has packed. `serve` sends only that, so `trouble` can be asked in between.
  virtual void look() {}
  virtual Progress serve() { return {}; }
  /// The ranks that it may be waiting for.
  virtual std::vector<int> awaited() { return {}; }
  /// Null unless a peer has said, other than through MPI, that it will miss that round. The first is 1.
  virtual const Failure* absence_from(std::uint64_t /*round*/) const { return nullptr; }
  /// Says so to those peers.
  virtual void tell(const Failure& /*failure*/) noexcept {}
  /// Called after `tell`. Ends every wait of the stream for this line, now and later.
  virtual void let_go() noexcept {}

  // Once no stream uses it.

  /// Closes peers' memory. It may be called again, and says whether the peers have closed this rank's, so
  /// that the line can be destroyed.
  virtual bool detach() noexcept { return true; }
};

/// What a bound exchange shares with its lines.
struct Wiring {
  Communicator comm;  ///< its own, for data
  int tag;
  bool host_fields;
  std::vector<void*> bases;  ///< lines fill in those of their buffers
  std::vector<std::unique_ptr<Line>> lines = {};
  // The count of turns, as each side reads it. A line sets them if its messages have several copies, and adds
  // one when it sends.
  const std::uint64_t* turns_on_device = nullptr;
  const std::uint64_t* turns_on_host = nullptr;
};

}  // namespace twinmem::mpi::detail
