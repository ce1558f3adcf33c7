#pragma once

#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <twinmem/access.hpp>

#include "core/runtime.hpp"
#include "exchange/driver.hpp"
#include "exchange/progress_thread.hpp"

namespace twinmem::mpi::detail {

/// Runs a bound exchange as nothing but work on a stream, so that the host never waits and a round can be
/// captured. The stream waits on flags, which the peers' streams or the progress thread raise.
class StreamDriver final : public Driver {
 public:
  /// All stages of the exchange must have been prepared.
  explicit StreamDriver(Exchange& exchange);
  ~StreamDriver() override;

  /// Makes a graph of a whole round, if launching that is faster. The exchange must already have this driver.
  void prebuild_round();
  /// Records that every rank has bound the exchange.
  void open() noexcept;
  void submit(Phases phases, const StreamRef& stream) override;
  void stop(const Failure& cause) noexcept override;
  bool try_release(const ReleaseLimits& limits) noexcept override;

  /// Looks for failures that only a call to MPI or to the device shows, and records them in the outcomes.
  void look_for_failures() noexcept;
  /// Records that the program's object has been destroyed.
  void set_unowned() noexcept;

  // Captures make these calls.

  /// Queues the phases, without ordering them after anything.
  void queue(Phases phases, const StreamRef& stream);
  /// Queues the phases in a capture that the program has begun itself, whose launches cannot be counted.
  void capture_in_programs_graph(Phases phases, const StreamRef& stream);
  /// Tells the progress thread of rounds that are about to be queued, on which the stream's results then
  /// depend.
  void add_rounds(std::uint64_t rounds, const StreamRef& stream);
  /// Takes back the latest `add_rounds`, whose rounds were not queued after all.
  void remove_rounds(std::uint64_t rounds) noexcept;
  /// Makes `stream` wait for what a start has put on other streams, since a capture must join every stream
  /// that it has forked.
  void join(const StreamRef& stream);

 private:
  void run_on_host(Stage& stage, const Launches& step, std::size_t chunk, StreamBatch& batch) override;
  CompletionFlag before_packing(Stage& stage, std::size_t chunk, StreamBatch& batch) override;
  void before_unpacking(Stage& stage, std::size_t chunk, StreamBatch& batch) override;

  bool waits_for_peers() const { return progress_.polling() != Polling::Never; }
  void submit_to(Phases phases, const StreamRef& stream);
  /// Aborts the exchange with the current exception, and marks that failure as reported to the program.
  void abort() noexcept;
  /// A device that has faulted never runs the queued rounds, so the peers must not wait for them.
  void abort_if_device_failed() noexcept;

  Exchange& exchange_;
  std::vector<std::unique_ptr<ChunkFlags>> flags_;  // It has an entry for each stage.
  // The key is a step and a chunk.
  std::map<std::pair<const Launches*, std::size_t>, HostCall> host_work_;
  StreamProgress progress_;
  // `enqueue` launches this graph in place of the chunk loop, which takes the host more than twice as long.
  std::unique_ptr<GraphExec> whole_round_;
  std::optional<OwnedStream> own_stream_;  // The first call with no stream makes it.
  std::vector<AccessGuard> access_storage_;
  // These two follow the calls in the program's own captures.
  Exchange::State captured_state_ = Exchange::State::Idle;
  SyncPoint captured_call_;
  bool event_covers_all_work_ = true;  // The event of the exchange's previous call follows all its work.
};

}  // namespace twinmem::mpi::detail
