#pragma once

#include <cstddef>

#include "exchange/exchange.hpp"

namespace twinmem::mpi::detail {

/// A driver decides who waits for an exchange's peers. `HostDriver` waits on the calling thread, and
/// `StreamDriver` makes the stream wait.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  /// Orders the phases after the fields' other uses, and has the exchange queue them. `stream` is the
  /// program's. It may be empty, and is not being captured.
  virtual void submit(Phases phases, const StreamRef& stream) = 0;
  /// Lets no more rounds start. A peer that starts another gets `cause`.
  virtual void stop(const Failure& cause) noexcept = 0;
  /// After `stop`, returns true once neither the driver nor a stream uses the exchange, and frees the
  /// driver's own memory.
  virtual bool try_release(const ReleaseLimits& limits) noexcept = 0;

  // The exchange's chunk loop makes these calls.

  /// Runs or queues the part of a step that the host does.
  virtual void run_on_host(Stage& stage, const Launches& step, std::size_t chunk, StreamBatch& batch) = 0;
  /// Returns the flag, if any, that the stream must write once it has packed the chunk.
  virtual CompletionFlag before_packing(Stage& stage, std::size_t chunk, StreamBatch& batch) = 0;
  /// Follows the queueing of the chunk's packing and sending.
  virtual void after_packing(Stage& /*stage*/, std::size_t /*chunk*/, StreamBatch& /*batch*/) {}
  /// Waits, or makes the stream wait, until the chunk has arrived.
  virtual void before_unpacking(Stage& stage, std::size_t chunk, StreamBatch& batch) = 0;
  /// Returns true if the chunk is known to have arrived, so that it can be unpacked while others are packed.
  virtual bool has_arrived(Stage& /*stage*/, std::size_t /*chunk*/) { return false; }
};

}  // namespace twinmem::mpi::detail
