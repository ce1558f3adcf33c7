#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "comm/farewells.hpp"
#include "comm/requests.hpp"

namespace twinmem::mpi::detail {

/// How a plan waits for its peers without hanging. A wait that lasts looks for the reason: the peer has
/// failed, has sent something else, or has outlasted the time-out. A rank that fails tells its peers, who
/// fail in turn.
class Mailbox {
 public:
  using Seconds = std::chrono::duration<double>;
  /// Called now and then while a message with this tag is awaited. It throws if the peer will never send it.
  using Diagnose = std::function<void(int rank, int tag)>;

  Mailbox(std::shared_ptr<OwnedCommunicator> comm, std::optional<Seconds> timeout)
      : comm_(std::move(comm)), timeout_(timeout) {}

  const Communicator& comm() const { return comm_->get(); }

  /// How many have begun.
  std::uint64_t exchanges() const { return exchanges_; }
  void count_exchange() noexcept { ++exchanges_; }

  /// New peers take two steps, so that the one that can fail comes before the ranks agree to go on.
  std::unique_ptr<Farewells> prepare_peers(std::span<const int> peers) const;
  void set_peers(std::unique_ptr<Farewells> prepared) noexcept;

  // These three throw for any of the reasons above.

  void wait(Requests& requests, std::size_t first, std::size_t last, const Diagnose& diagnose);
  /// Never blocks, and so knows no time-out.
  void watch(Requests& requests, std::size_t index, const Diagnose& diagnose);
  std::string receive_text(int rank, int tag, const Diagnose& diagnose);

  using Ballot = std::array<std::int64_t, 6>;
  /// Collective. The least of each number over all ranks. Throws if a peer has failed, or at the time-out.
  Ballot least_of_all(const Ballot& own);

  /// Nobody will wait for these. If any is unfinished it returns true, and its memory must be kept for good.
  bool abandon(Requests& requests) noexcept;

  /// Ends the plan's life here, and tells the peers why. Only the first failure counts.
  void fail(const Failure& failure) noexcept;
  void require_working() const;
  bool failed() const { return failure_.has_value(); }

  /// Collective, once the plan has failed on every rank. It completes or cancels every message, so that the
  /// communicator can be freed.
  void clear_after_failure();

 private:
  using Clock = std::chrono::steady_clock;

  void check_time(Clock::time_point start, int rank) const;
  void discard(const Arrival& arrival) const;

  std::shared_ptr<OwnedCommunicator> comm_;
  std::optional<Seconds> timeout_;
  std::unique_ptr<Farewells> farewells_;
  std::optional<Failure> failure_;
  std::uint64_t exchanges_ = 0;
  Requests abandoned_;
  std::unique_ptr<Ballot> ballot_ = std::make_unique<Ballot>();  // MPI may write it after a time-out
  bool lost_requests_ = false;  // some were abandoned that are not listed there
};

}  // namespace twinmem::mpi::detail
