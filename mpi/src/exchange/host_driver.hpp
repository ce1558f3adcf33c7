#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/runtime.hpp"
#include "exchange/driver.hpp"
#include "exchange/packed_flag.hpp"
#include "exchange/signature.hpp"

namespace twinmem::mpi::detail {

/// Runs an exchange with the calling thread, which waits for the packing, calls MPI and waits for the peers.
/// It needs no progress thread, so it serves plain exchanges, the `cpu` backend and low thread levels.
///
/// If a call throws, the driver tells the peers, and only `stop` may follow.
class HostDriver final : public Driver {
 public:
  /// A plain exchange gives its plan's `signatures`, so that a wait can find a peer that has another
  /// signature.
  explicit HostDriver(Exchange& exchange, const SignatureCache* signatures = nullptr)
      : exchange_(exchange), signatures_(signatures) {}

  void submit(Phases phases, const StreamRef& stream) override;
  void stop(const Failure& cause) noexcept override;
  bool try_release(const ReleaseLimits& limits) noexcept override;

  /// Lets MPI make progress, and returns true once a finish would not wait for a peer.
  bool test();
  /// Between two rounds, tells the connections if the last round's kernels have finished. With `wait`, it
  /// waits for them.
  void check_idle(bool wait);

 private:
  void run_on_host(Stage& stage, const Launches& step, std::size_t chunk, StreamBatch& batch) override;
  CompletionFlag before_packing(Stage& stage, std::size_t chunk, StreamBatch& batch) override;
  void after_packing(Stage& stage, std::size_t chunk, StreamBatch& batch) override;
  void before_unpacking(Stage& stage, std::size_t chunk, StreamBatch& batch) override;
  bool has_arrived(Stage& stage, std::size_t chunk) override;

  void run(Phases phases);
  /// Orders the work that follows after the program's earlier uses of the fields.
  void access_fields(Phases phases);
  /// Calls `work`. If it throws, this tells the peers and ends the exchange.
  template <class Work>
  auto failing_on_error(const Work& work);
  template <class IsDone>
  void wait_until(Stage& stage, const IsDone& is_done);
  /// Throws if a peer that the stage waits for has failed, has another signature, or has outlasted the
  /// timeout.
  void check_peers(Stage& stage, std::optional<Clock::time_point> waiting_since);
  /// Calls `wait`. If it throws, this warns, tells the connections, and returns false.
  template <class Wait>
  bool wait_for_kernels(std::string_view occasion, const Wait& wait) noexcept;
  void abort() noexcept;
  /// Returns true if a plain exchange's last unpacking has run. That may wait for a peer's stream.
  bool has_unpacked(const ReleaseLimits& limits) noexcept;
  SyncPoint& last_unpack() { return exchange_.stages().back().context.last_unpack; }

  Exchange& exchange_;
  const SignatureCache* signatures_;
  std::uint64_t rounds_ = 0;
  StreamRef programs_stream_;
  // The latest call's kernels are on it. It is the library's own if the program gave none.
  StreamRef stream_;
  bool must_access_fields_ = false;  // The program has run since the start, and may be using the fields.
  std::vector<AccessGuard> access_storage_;
  std::optional<ScopedAccess> access_;
  std::array<SyncPoint, 2> packed_;        // These follow the packing of an even chunk and of an odd chunk.
  std::optional<PackedFlag> packed_flag_;  // The first small exchange that goes through MPI makes it.
  bool uses_packed_flag_ = false;
  std::size_t chunks_posted_ = 0;
  bool has_aborted_ = false;
  bool streams_are_done_ = false;
};

}  // namespace twinmem::mpi::detail
