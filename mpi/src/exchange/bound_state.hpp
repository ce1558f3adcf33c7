// Start here for bound exchanges. `BoundExchange` calls this class. `StreamedExchange` is the kind that never
// stops the host, and `BlockingExchange` stands in where that cannot be had.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "comm/calls.hpp"
#include "comm/failure.hpp"
#include "services/access.hpp"

namespace twinmem::mpi::detail {

/// What one call puts on a stream.
struct Halves {
  bool start;
  bool finish;

  std::string_view name() const;
};

/// Where the calls so far have left a bound exchange: the real ones, or those of one capture.
struct Position {
  bool started = false;
  Trail trail;

  /// Throws `Error` unless those halves may come next.
  void require_ready_for(Halves halves) const;
  /// They have been put on that stream, after `trail.follow`.
  void advance(Halves halves, const StreamRef& stream);
};

/// What every bound exchange does: it holds its fields in place, and has a life that several things can end.
class BoundState {
 public:
  BoundState(const BoundState&) = delete;
  BoundState& operator=(const BoundState&) = delete;
  virtual ~BoundState() = default;

  void run(Halves halves, Stream stream);
  /// Throws whatever keeps it from running, or has made its results wrong.
  void check(std::string_view operation);
  /// The same, at the price of a few calls to MPI and the device.
  void check_thoroughly(std::string_view operation);

  /// Nothing more can be started. What has been goes on, and a peer that starts more gets the reason.
  void stop(std::string_view reason) noexcept { stop(Failure::of(rank_, reason)); }
  /// Calls `stop`, and lets the buffers be freed once the queued rounds are over.
  void release(std::string_view reason) noexcept;
  /// The program's object is gone. Ends the process if a round was wrong and no call has thrown.
  virtual void disown_results() noexcept {}

 protected:
  BoundState(int rank, int device, std::span<const Operand> fields);

  int rank() const { return rank_; }
  bool stopped() const { return stopped_.has_value(); }
  /// After `check` has passed. `on` is the stream, resolved; it may be captured, or none.
  virtual void submit(Halves halves, Stream stream, const StreamRef& on) = 0;
  /// Looks for failures that only a call to MPI or the device shows, for `check_peers` to throw.
  virtual void enquire() const noexcept {}
  /// It is also called once the exchange has been stopped, since rounds that were queued may fail later.
  virtual void check_peers() const = 0;
  /// Called once.
  virtual void tell_peers(const Failure& cause) noexcept = 0;
  /// After that, any number of times.
  virtual void drop_buffers() noexcept = 0;

 private:
  void stop(const Failure& cause) noexcept;

  int rank_;
  int device_;
  std::vector<std::unique_ptr<BlockHold>> holds_;
  std::optional<Failure> stopped_;
  std::optional<Failure> refusal_;  // of the latest call, which is the likely cause if no other follows
};

}  // namespace twinmem::mpi::detail
