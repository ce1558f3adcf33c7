// A connection moves one exchange's messages over one transport. A round of an exchange is one start and its
// finish.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "comm/collective.hpp"
#include "core/runtime.hpp"
#include "transport/messages.hpp"
#include "transport/stream_batch.hpp"

namespace twinmem::mpi::detail {

/// Holds what an exchange shares with its connections. It outlives them.
struct ConnectionContext {
  Communicator comm;
  int device;
  ExchangeMode mode;
  int tag = 0;
  /// For a bound exchange, this number is the same on all ranks, and differs from that of any other exchange.
  std::uint64_t id = 0;
  /// While an exchange is being bound, its connections can talk to their peers through this.
  Collective* binding = nullptr;
  bool host_work = false;         ///< says whether the host packs or unpacks any field
  std::vector<void*> bases = {};  ///< gets the addresses of the buffers from the connections
  /// A plain exchange records this event after its unpacking, which may still read the buffers.
  SyncPoint last_unpack = {};
  /// A plain exchange's connection sets this when it has outgrown memory that only `release_unused` frees.
  bool has_outgrown_memory = false;
  // A connection whose messages have several buffers sets these to its count of rounds, from which kernels
  // and host loops choose the buffer.
  const std::uint64_t* rounds_on_device = nullptr;
  const std::uint64_t* rounds_on_host = nullptr;
};

/// Says how far a connection has got.
struct Progress {
  static constexpr std::size_t all_chunks = std::numeric_limits<std::size_t>::max();

  std::uint64_t begun = 0;           ///< counts the rounds that have begun
  std::uint64_t complete = 0;        ///< counts the rounds whose sends and receives are all complete
  std::size_t arrived = all_chunks;  ///< counts the chunks of the latest round that can be unpacked

  bool is_waiting() const { return begun > complete; }
  bool operator==(const Progress&) const = default;
};

/// In each round, an exchange calls `send` after it has queued each chunk's packing, and `receive` before it
/// queues each chunk's unpacking. Meanwhile the exchange's driver calls `post` and `poll`: a `HostDriver` on
/// the calling thread, and a `StreamDriver` on the progress thread.
class Connection {
 public:
  /// Says what a connection needs from the driver.
  struct Needs {
    bool post = false;  ///< the driver must call `post` once each chunk has been packed
    bool poll = false;  ///< the connection waits for other ranks, so the driver must poll it
    /// An `abort` by any rank, or for any other exchange, ends this connection's rounds with wrong data. The
    /// driver must therefore ask for `failure` before it counts a round as complete.
    bool check_every_round = false;
  };

  explicit Connection(ConnectionContext& context) : context_(context) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  const Needs& needs() const { return needs_; }

  /// Finds buffers for the messages, and sets their base addresses. A bound exchange makes this call once,
  /// and a plain exchange makes it before every round. `messages` stays valid until the next call.
  virtual void prepare(const Messages& messages) = 0;

  // The program's thread makes these calls. The stream may be captured.

  /// Queues whatever sends that chunk. It must not make the stream wait for a peer.
  virtual void send(std::size_t /*chunk*/, StreamBatch& /*batch*/) {}
  /// Queues whatever waits for that chunk, and sets any base address that is known only now.
  virtual void receive(std::size_t /*chunk*/, StreamBatch& /*batch*/) {}
  /// Makes `stream` wait for the work that `send` has put on other streams.
  virtual void join(const StreamRef& /*stream*/) {}

  // These calls never block. Under a `StreamDriver` they must not call CUDA.

  /// Hands that chunk to MPI, now that it has been packed.
  virtual void post(std::size_t /*chunk*/) {}
  virtual Progress poll() { return {}; }
  /// Appends the messages that keep the current round from completing.
  virtual void list_awaited(std::vector<Envelope>& /*awaited*/) {}
  /// Returns a failure that makes that round wrong, if the connection has learnt of it other than through
  /// MPI.
  virtual const Failure* failure(std::uint64_t /*round*/) const { return nullptr; }
  /// Tells the peers, other than through MPI, that this rank has stopped.
  virtual void shut_down(const Failure& /*cause*/) noexcept {}
  /// Ends every wait of a stream for this connection, now and later. `shut_down` has been called before.
  virtual void abort() noexcept {}

  /// A plain exchange makes this call between two rounds, once its kernels have finished.
  virtual void on_idle() {}
  /// A plain exchange makes this call if a wait for its kernels has failed, so that they may never run.
  virtual void on_device_failure() noexcept {}
  /// Frees the buffers, which no stream uses any more. Returns false if MPI still uses them. With
  /// `peers_have_shut_down`, no more messages will arrive.
  virtual bool try_release(const ReleaseLimits& limits, bool peers_have_shut_down) noexcept = 0;

 protected:
  ConnectionContext& context() const { return context_; }
  void set_needs(const Needs& needs) { needs_ = needs; }

  /// Makes `buffer` large enough for `layout`, and sets its base address. Growing loses the contents.
  void reserve(ScratchMemory& buffer, const BufferLayout& layout, Side side) const {
    if (layout.bytes > buffer.bytes()) {
      context_.last_unpack.wait();
      buffer.release_idle();
      buffer = runtime().scratch.outside_budget(side, layout.bytes, context_.device);
    }
    context_.bases[layout.base] = buffer.data();
  }

 private:
  ConnectionContext& context_;
  Needs needs_;
};

}  // namespace twinmem::mpi::detail
