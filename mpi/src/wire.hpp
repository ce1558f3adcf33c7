#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calls.hpp"

namespace twinmem::mpi::detail {

/// Requests, and where each goes.
struct Requests {
  struct Envelope {
    int rank;
    int tag;
  };

  std::vector<MPI_Request> handles;
  std::vector<Envelope> envelopes;

  MPI_Request* add(int rank, int tag) {
    envelopes.push_back({rank, tag});
    return &handles.emplace_back(MPI_REQUEST_NULL);
  }
  void clear() noexcept {
    handles.clear();
    envelopes.clear();
  }
};

/// What a rank is about to exchange, a line for each thing that its peers must agree on.
using Terms = std::string;

/// A plan's messages, and what keeps ranks that disagree from hanging or reading garbage.
///
/// The first exchange on new terms swaps them with every peer, and gives them a number. From then on that
/// number and the count of exchanges make the tag, so data needs no header and never matches the wrong
/// receive. A wait that lasts looks for a message with the right count and another number. A rank that fails
/// tells its peers, who fail in turn.
class Wire {
 public:
  static constexpr std::size_t max_in_flight = 32;

  struct Agreement {
    Terms terms;
    std::vector<bool> same_side;  ///< for each peer: both had host fields then, or neither
  };

  Wire(Communicator& comm, std::optional<std::chrono::duration<double>> timeout)
      : comm_(comm), timeout_(timeout) {}

  /// Also forgets all agreements.
  void set_peers(std::span<const int> peers);

  /// True if the numbers have run out, so that the next new terms make every rank forget the old ones.
  bool full() const { return agreements_.size() == new_terms; }
  bool knows(const Terms& terms) const;
  /// The number of `terms`. If they are new, this waits for every peer's.
  std::size_t agree(const Terms& terms, bool host_fields);
  const Agreement& agreement(std::size_t number) const { return agreements_[number]; }

  /// The tag of the next exchange. The one above it marks a message that is staged in place of IPC.
  int take_tag(std::size_t number);

  bool test(Requests& requests, std::size_t first, std::size_t last) const;
  /// Throws if a peer disagrees, has failed, or outlasts the time-out.
  void wait(Requests& requests, std::size_t first, std::size_t last, const Terms& terms);
  /// Throws if the peer of an unfinished request disagrees or has failed.
  void watch(Requests& requests, std::size_t index, const Terms& terms);

  /// Ends the plan's life here, and tells the peers why.
  void fail(const std::string& reason) noexcept;
  void require_working() const;

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t counts = 2 * max_in_flight;
  static constexpr std::size_t numbers = first_control_tag / counts / 2;
  static constexpr std::size_t new_terms = numbers - 1;  // the number on the terms themselves

  int tag_of(std::size_t number) const {
    return static_cast<int>(2 * ((exchanges_ % counts * numbers) + number));
  }
  std::optional<std::string> try_receive_text(int rank, int tag) const;
  void look_for_disagreement(int rank, int tag, const Terms& terms) const;
  void check_time(Clock::time_point start, int rank) const;
  [[noreturn]] void disagree(int rank, const Terms& own, const Terms& theirs) const;

  Communicator& comm_;
  std::optional<std::chrono::duration<double>> timeout_;
  std::vector<int> peers_;
  std::vector<Agreement> agreements_;
  std::size_t exchanges_ = 0;
  std::optional<std::string> failure_;
};

}  // namespace twinmem::mpi::detail
