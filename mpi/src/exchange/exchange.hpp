// Start reading here. Every halo exchange, reduction, redistribution and migration is an `Exchange`.
//
// An exchange runs a `Schedule`: it packs each chunk, lets a `Connection` of each transport move it, and
// unpacks it. Its `Driver` does the waiting. A plan reuses its plain exchanges with a new schedule and new
// fields for each round, while a bound exchange keeps the same ones.
//
// A *plain* exchange is one call of `Plan::exchange` or `Plan::begin`. A *bound* exchange comes from `bind`,
// and is like one of MPI's persistent requests. A *round* is one start and its finish. A *chunk* is a part of
// a large message.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "exchange/exchange_meter.hpp"
#include "exchange/round_outcomes.hpp"
#include "exchange/schedule.hpp"

namespace twinmem::mpi::detail {

class Driver;

/// Says which parts of a round one call runs.
struct Phases {
  bool start;
  bool finish;

  /// Returns the name of the `BoundExchange` call with these phases.
  std::string_view name() const;
};

/// Holds one schedule and its connections. A halo exchange has one stage. A sum over many ranks has several,
/// each of which starts once the previous stage has finished.
struct Stage {
  ConnectionContext context;
  std::size_t index;
  std::shared_ptr<Schedule> schedule = {};
  std::vector<Connection*> connections = {};  ///< are those that the schedule uses
  /// A plain exchange keeps every connection that it has had, so that later rounds allocate nothing.
  std::map<const Transport*, std::unique_ptr<Connection>> by_transport = {};
  std::size_t chunks_unpacked = 0;

  /// Returns true if any of the schedule's connections has that need.
  bool needs(bool Connection::Needs::* need) const {
    return std::ranges::any_of(connections, [&](const Connection* one) { return one->needs().*need; });
  }
};

class Exchange final : public DeferredRelease {
 public:
  enum class State : std::uint8_t {
    Idle,     ///< the next call must start a round
    Started,  ///< the next call must finish the round
    Stopped   ///< no call may follow, because the exchange has failed or its owner has ended it
  };

  /// Throws `Error` for a start before the previous finish, or for a finish with no start. The caller checks
  /// for `Stopped`.
  static void require_turn(State state, Phases phases);
  static State state_after(Phases phases) { return phases.finish ? State::Idle : State::Started; }

  /// A plain exchange shares its plan's monitor, and a bound exchange has its own.
  Exchange(std::shared_ptr<PeerMonitor> monitor, int device, ExchangeMode mode);
  ~Exchange() override;

  /// Returns that stage, and adds it if it is the next one.
  Stage& stage(std::size_t index);
  std::deque<Stage>& stages() { return stages_; }
  /// Gives the stage a schedule and the fields' addresses, and has its connections find their buffers. The
  /// stage's tag must be set.
  void prepare(Stage& stage, std::shared_ptr<Schedule> schedule, std::shared_ptr<const Arguments> arguments);
  /// Makes the driver, which is given this exchange and those arguments.
  template <class Made, class... Parameters>
  Made& make_driver(const Parameters&... parameters) {
    driver_ = std::make_unique<Made>(*this, parameters...);
    return static_cast<Made&>(*driver_);
  }

  State state() const { return state_; }
  int device() const { return device_; }
  bool is_bound() const { return mode_.bound; }
  PeerMonitor& monitor() const { return *monitor_; }
  /// Returns null unless diagnostics were on when the plan was made.
  ExchangeMeter* meter() const { return meter_.get(); }
  const std::shared_ptr<RoundOutcomes>& outcomes() const { return outcomes_; }
  /// Returns the arrays of all fields. A field of patches has many.
  std::span<const Operand> arrays() const { return arguments_->arrays; }
  /// Returns the arrays that those phases use.
  std::span<const Operand> arrays_of(Phases phases) const;
  /// Returns what those phases do to the fields.
  Access access_of(Phases phases) const;

  /// Runs those phases on the program's stream, which may be empty. Throws `Error` if it is not their turn.
  void run(Phases phases, const StreamRef& stream);
  /// Lets no more rounds start, and tells a bound exchange's peers why. Rounds that are queued still
  /// complete.
  void stop(const Failure& cause) noexcept;
  /// The exchange must have been stopped.
  bool try_release(const ReleaseLimits& limits) noexcept override;

  // Drivers make these calls.

  /// This is the chunk loop. It queues the packing and sending, or the receiving and unpacking, or both.
  void queue(Phases phases, StreamBatch& batch);
  /// Makes `stream` wait for the exchange's previous call, if that was on another stream.
  void follow_previous_call(const StreamRef& stream);
  /// Records that those phases are on that stream.
  void advance(Phases phases, const StreamRef& stream);
  /// Returns true once the streams have run all that the exchange has queued. With `event_covers_all_work`
  /// false, some work was queued after the event of the previous call, so the device must be synchronised.
  bool streams_are_done(const ReleaseLimits& limits, bool event_covers_all_work) noexcept;
  /// Tells the peers that this rank has stopped, through MPI and through the connections.
  void shut_down(const Failure& cause) noexcept;
  /// Ends every wait of a stream for this exchange.
  void abort_connections() noexcept;

 private:
  void start(Stage& stage, bool finish_follows, StreamBatch& batch);
  void unpack_next_chunk(Stage& stage, StreamBatch& batch);
  void run_step(Stage& stage, const Launches& step, std::size_t chunk, StreamBatch& batch,
                const CompletionFlag& completion = {});

  std::shared_ptr<PeerMonitor> monitor_;
  std::unique_ptr<ExchangeMeter> meter_;
  int device_;
  ExchangeMode mode_;
  State state_ = State::Idle;
  std::shared_ptr<RoundOutcomes> outcomes_ = std::make_shared<RoundOutcomes>();
  std::shared_ptr<const Arguments> arguments_;
  std::deque<Stage> stages_;
  SyncPoint previous_call_;
  std::unique_ptr<Driver> driver_;
};

/// Records the event after a bound exchange's call, for which its next call waits if it is on another stream.
void record_call(SyncPoint& previous_call, Phases phases, const StreamRef& stream);

}  // namespace twinmem::mpi::detail
