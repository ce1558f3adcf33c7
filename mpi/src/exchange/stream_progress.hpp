#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "exchange/chunk_flags.hpp"
#include "exchange/exchange.hpp"

namespace twinmem::mpi::detail {

/// Says how often an exchange with a round in flight must be polled.
enum class Polling : std::uint8_t {
  Never,        ///< it waits for no other rank
  Sometimes,    ///< its data moves by itself, so a poll only looks for a peer that has failed or is late
  Continuously  ///< its data moves only while it is polled
};

/// Does the progress thread's work for one exchange with a `StreamDriver`. It posts the chunks that the
/// stream has packed, lets the stream unpack those that have arrived, and watches the peers.
///
/// If a peer fails, it records the failure in the exchange's `RoundOutcomes`, tells the other peers, and lets
/// the stream go on with wrong data.
class StreamProgress {
 public:
  struct Activity {
    Polling needed = Polling::Never;
    bool moved_data = false;
  };

  /// `flags` has an entry for each stage, which is null unless one of the stage's connections posts chunks.
  StreamProgress(Exchange& exchange, std::span<const std::unique_ptr<ChunkFlags>> flags);

  // The program's thread makes these calls.

  Polling polling() const { return polling_; }
  /// Returns true if a stream can pass a wrong round before `poll` has found out.
  bool checks_every_round() const { return checks_every_round_; }
  std::uint64_t queued_rounds() const { return queued_; }
  void add_queued_rounds(std::uint64_t rounds) { queued_ += rounds; }
  /// Takes back rounds that were added, but then not queued.
  void remove_queued_rounds(std::uint64_t rounds) { queued_ -= rounds; }
  /// Records that the program has captured the exchange in a graph of its own, whose launches cannot be
  /// counted.
  void set_in_programs_graph() { in_programs_graph_ = true; }
  bool is_in_programs_graph() const { return in_programs_graph_; }

  // These calls need the `ProgressThread`'s lock. They neither block nor call CUDA.

  /// Records that every rank has bound the exchange.
  void open() noexcept { state_ = State::Open; }
  Activity poll(Clock::time_point now) noexcept;
  /// Aborts if no round is in flight and a peer has aborted, so that the next round would fail.
  void look_for_failed_peers() noexcept;
  /// Ends the exchange once its queued rounds are complete. Only the first cause counts.
  void stop(const Failure& cause) noexcept;
  /// Ends the exchange at once, and lets its streams go on with wrong data.
  void abort(Failure cause) noexcept;
  /// Records that the program's object has been destroyed, so that a later failure gives a warning.
  void set_unowned() noexcept { is_owned_ = false; }

  int rank() const { return exchange_.monitor().comm().rank; }
  bool has_ended() const { return state_ == State::Ended; }
  /// Returns true if a round that has been counted was incomplete at the last poll.
  bool has_round_in_flight() const { return in_flight_ && !has_ended(); }
  /// Returns true if the next `poll` has anything to look at.
  bool needs_poll() const;

 private:
  friend class ProgressThread;

  enum class State : std::uint8_t { Binding, Open, Stopping, Ended };

  struct Polled {
    Connection* connection;
    std::size_t stage;
    ChunkFlags* flags;       ///< is null unless the connection posts chunks
    std::size_t packed = 0;  ///< counts chunks of the current round
    std::size_t posted = 0;
    Progress progress = {};
    Clock::time_point since = {};  ///< is when the connection last made progress
  };

  Activity poll_connections(Clock::time_point now);
  /// Returns true if the connection has made progress.
  bool poll_one(Polled& polled);
  /// Throws if the peers of a connection that has stalled have failed, or have outlasted the timeout.
  void check_stalled(const Polled& polled);
  /// Throws if a connection with `Needs::check_every_round` has a failure.
  void throw_if_connection_failed() const;
  /// Throws if a peer has said through MPI that it misses that round, or with `or_aborted` that it has
  /// aborted.
  void throw_if_peer_stopped_before(std::uint64_t round, bool or_aborted);
  void publish_complete_rounds();
  /// Samples the waits, and counts the rounds of graphs that the program has captured itself.
  void measure(ExchangeMeter& meter, Clock::time_point now);

  Exchange& exchange_;
  RoundOutcomes& outcomes_;
  std::vector<Polled> polled_;
  Polling polling_ = Polling::Never;
  bool checks_every_round_ = false;

  std::atomic<std::uint64_t> queued_ = 0;
  std::atomic<bool> in_programs_graph_ = false;

  State state_ = State::Binding;
  Failure cause_of_stopping_;
  bool in_flight_ = false;
  bool is_owned_ = true;
  std::uint64_t rounds_in_programs_graphs_ = 0;

  // The `ProgressThread` keeps these.
  std::atomic<bool> is_active_ = false;
  std::list<StreamProgress*>::iterator place_;
  Clock::time_point last_needed_;
};

}  // namespace twinmem::mpi::detail
