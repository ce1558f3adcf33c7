#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "comm/farewells.hpp"
#include "comm/round_outcomes.hpp"
#include "exchange/stage.hpp"

namespace twinmem::mpi::detail {

/// All that the queued work of one bound exchange uses, and the watch on its peers. It outlives the exchange
/// until that work is over.
///
/// It ends in one of two ways, and tells its peers either way. A *closed* one ends once the rounds that were
/// queued are over. One that fails *halts*: it ends at once and lets its streams go on, with wrong data,
/// which its `RoundOutcomes` report.
class Circuit {
 public:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  /// What one call of `attend` found.
  struct Activity {
    Care needed = Care::None;
    bool served = false;  ///< data has moved through this thread
  };

  Circuit(std::shared_ptr<Geometry> geometry, int rank, std::optional<Seconds> timeout);

  int rank() const { return rank_; }

  // While it is being bound.

  std::deque<Stage>& stages() { return stages_; }
  /// Once the stages are wired. `far_peers` are those that hear of its end through MPI, on `comm`.
  void watch(std::shared_ptr<OwnedCommunicator> comm, std::vector<int> far_peers);

  // On the user's thread.

  /// The most that any of its lines needs.
  Care care() const { return care_; }
  /// For calls with no stream.
  Stream own_stream() const { return own_stream_; }
  void count_queued(std::uint64_t rounds) { queued_ += rounds; }
  std::uint64_t queued() const { return queued_; }
  /// Of rounds that were counted, and then not queued after all.
  void take_back(std::uint64_t rounds) {
    if (care_ != Care::None) queued_ -= rounds;
  }
  /// It is in a graph whose launches nobody counts, so it is watched from now on.
  void lose_count() { uncounted_ = true; }
  bool uncounted() const { return uncounted_; }
  const std::shared_ptr<RoundOutcomes>& outcomes() const { return outcomes_; }
  /// True if a stream can pass a wrong round before `attend` has found out.
  bool needs_poll() const { return aborts_communicator_; }

  // Under the attendant's lock. None blocks, or calls CUDA.

  /// Every rank has bound it.
  void open() noexcept;
  Activity attend(Clock::time_point now) noexcept;
  /// Halts if no round is in flight and a peer has given up, so that the next round would fail.
  void look_for_failed_peers() noexcept;
  /// Only the first cause counts.
  void close(const Failure& cause) noexcept;
  /// After `close`. It may be freed once it has ended.
  void disown() noexcept { disowned_ = true; }
  void halt(Failure cause) noexcept;

  bool disowned() const { return disowned_; }
  bool ended() const { return ended_; }
  /// As of the last `attend`: no stream is waiting for it, or will be.
  bool settled() const { return (settled_ && !uncounted_) || ended_; }

  /// Once it has ended, and the device has been waited for. As `Line::detach`.
  bool detach() noexcept;

 private:
  struct Watched {
    Line* line;
    Progress progress = {};
    Clock::time_point since = {};  ///< when that last changed
  };

  Activity serve_lines(Clock::time_point now);
  /// Throws if the line, which is waiting, has no more reason to.
  void question(const Watched& watched, Clock::time_point now);
  void throw_if_troubled() const;
  /// With `or_gave_up`, it also throws for a peer that gave up in a later round.
  void throw_if_a_far_peer_misses(std::uint64_t round, bool or_gave_up);
  void publish_complete_rounds();
  void end(const Failure& cause) noexcept;

  std::shared_ptr<Geometry> geometry_;
  int rank_;
  std::optional<Seconds> timeout_;
  std::shared_ptr<OwnedCommunicator> comm_;  // null if there are no far peers
  std::vector<int> far_peers_;
  std::optional<Farewells> farewells_;
  std::deque<Stage> stages_;
  OwnedStream own_stream_;
  std::vector<Line*> lines_;
  std::vector<Watched> watched_;
  Care care_ = Care::None;
  bool aborts_communicator_ = false;

  std::atomic<std::uint64_t> queued_ = 0;
  std::atomic<bool> uncounted_ = false;
  std::shared_ptr<RoundOutcomes> outcomes_ = std::make_shared<RoundOutcomes>();

  bool open_ = false;
  bool settled_ = true;
  std::optional<Failure> closed_;
  bool disowned_ = false;
  bool ended_ = false;
};

}  // namespace twinmem::mpi::detail
