#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/runtime.hpp"
#include "exchange/stream_driver.hpp"

namespace twinmem::mpi::detail {

/// Implements the public `BoundExchange`. It keeps the fields' allocations from being evicted, checks each
/// call, and passes the call to its `Exchange` or to the `Graph` that is being made. The exchange is stopped
/// when a field's allocation is released, when its plan is rebuilt or destroyed, or when the program destroys
/// it.
class BoundState : public std::enable_shared_from_this<BoundState> {
 public:
  /// `stream_driver` is the exchange's driver. It is null if the exchange has a host driver, and then
  /// `why_it_blocks`, which is a literal, gives the reason.
  BoundState(std::shared_ptr<Exchange> exchange, StreamDriver* stream_driver, std::string_view why_it_blocks);
  BoundState(const BoundState&) = delete;
  BoundState& operator=(const BoundState&) = delete;
  ~BoundState() { release("binding has failed"); }

  void run(Phases phases, Stream stream);
  /// Throws whatever keeps the exchange from running, or has made its results wrong.
  void check(std::string_view operation);
  /// Does what `check` does, after asking MPI and the device for failures.
  void check_thoroughly(std::string_view operation);

  /// Lets no more rounds start. Queued rounds still complete, and a peer that starts another gets the reason.
  void stop(std::string_view reason) noexcept { stop(Failure::of(rank_, reason)); }
  /// Calls `stop`, and lets the buffers be freed once the queued rounds are over.
  void release(std::string_view reason) noexcept;
  /// Records that the program's object is gone. It ends the process if a round was wrong and no call has
  /// thrown.
  void disown_results() noexcept { runtime().streams.failures().disown(*outcomes_); }

  // These two are null after `release`.
  Exchange* exchange() const { return exchange_.get(); }
  StreamDriver* stream_driver() const { return stream_driver_; }

 private:
  void submit(Phases phases, const StreamRef& stream);
  void stop(const Failure& cause) noexcept;

  std::shared_ptr<Exchange> exchange_;
  StreamDriver* stream_driver_;
  std::string_view why_it_blocks_;
  int rank_;
  std::shared_ptr<RoundOutcomes> outcomes_;
  std::vector<std::unique_ptr<ResidencyPin>> pins_;
  std::optional<Failure> stopped_;
  // If the latest call was refused and no other follows, that refusal is the likely cause of the stop.
  std::optional<Failure> latest_refusal_;
};

}  // namespace twinmem::mpi::detail
