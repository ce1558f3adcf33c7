// This is the one way for all ranks to agree that a collective call has failed.
//
// An agreement is one `MPI_Iallreduce`. A rank that throws inside a collective call goes straight to an
// agreement, which matches whichever agreement the other ranks reach next, and all ranks then throw the same
// error. While a rank waits in an agreement it answers the point-to-point messages of the call, so those need
// no agreement of their own. Only MPI's blocking collectives need one just before them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string_view>

#include "comm/peer_monitor.hpp"
#include "comm/tags.hpp"

namespace twinmem::mpi::detail {

/// Runs one rank's part of one collective call. Every function that takes a `Collective` is collective too,
/// unless it says that it involves only neighbours.
class Collective {
 public:
  /// An agreement reduces these numbers with `MPI_MIN`. A negated number gives the maximum.
  using Values = std::array<std::int64_t, 6>;

  /// Describes one set of point-to-point messages.
  struct SparseMessages {
    std::map<int, std::span<const std::byte>> outgoing;  ///< has a message under 2 GiB for each destination
    /// Returns the memory for a message that has arrived. If it throws, the other messages are completed
    /// first.
    std::function<std::span<std::byte>(int rank, std::size_t bytes)> make_room;
  };

  /// With `UntilTimeout`, the call's first agreement gives up at the plan's timeout, or when a peer has
  /// failed.
  enum class Wait : std::uint8_t { ForEver, UntilTimeout };

  /// `monitor` is that of the plan whose communicator this is, if the plan has been made.
  Collective(OwnedCommunicator& comm, std::string_view operation, PeerMonitor* monitor = nullptr,
             Wait wait = Wait::ForEver);

  const Communicator& comm() const { return comm_.get(); }
  int rank() const { return comm().rank; }
  int size() const { return comm().size; }

  /// Calls `work` with this object, and then makes a last agreement. If `work` throws on any rank, every rank
  /// throws the same error, which names the operation, the rank and the cause.
  template <class Work>
  void run(const Work& work) {
    run_to_last_agreement([&](Collective& self) { work(self), agree(); });
  }
  /// Does what `run` does, for `work` that makes the last agreement itself and throws nothing after that.
  template <class Work>
  void run_to_last_agreement(const Work& work) {
    const MeasuredScope own_calls;
    try {
      work(*this);
    } catch (...) {
      fail_on_every_rank();
    }
  }
  /// Takes the exception that the caller is handling to the other ranks' next agreement, and throws the error
  /// that all ranks then throw.
  [[noreturn]] void fail_on_every_rank();

  /// Returns the minimum of each value over all ranks. It throws if any rank has failed.
  Values agree(const Values& own = {}) { return agree(own, {}); }
  /// Also delivers messages to ranks that do not know their senders, with the NBX algorithm of Hoefler,
  /// Siebert and Lumsdaine. The agreement serves as that algorithm's barrier.
  Values agree(const Values& own, const SparseMessages& messages);
  /// Makes an agreement, and returns true if `holds` is true on any rank.
  bool any(bool holds) { return agree({holds ? 0 : 1})[0] == 0; }
  /// Makes an agreement for a step that is allowed to fail, and returns the failure of the lowest rank that
  /// has one. Call it only directly after an agreement, so that no rank can have thrown in between. `values`
  /// are reduced in place.
  std::optional<Failure> first_failure(const std::optional<Failure>& own, Values& values);

  /// Sends a message to each neighbour, and receives one from each. Only the neighbours are involved.
  void exchange_with_neighbours(const SparseMessages& messages);

  /// Says whether this rank has requested NCCL. The next agreement carries that along, which saves one of its
  /// own.
  void set_nccl_requested(bool requested) { nccl_requested_ = requested, nccl_request_is_reduced_ = false; }
  /// Returns true if any rank has requested NCCL. It makes an agreement if none has followed
  /// `set_nccl_requested`.
  bool nccl_is_requested_on_any_rank();

 private:
  struct Vote;

  Vote own_vote(const Values& values) const;
  /// Makes one agreement, which reduces this rank's vote in place, and returns the first failure.
  std::optional<Failure> vote(Vote& all, const std::optional<Failure>& failure,
                              const SparseMessages& messages);
  void reduce(Vote& vote, const SparseMessages& messages, bool may_give_up);
  CallTimer time_wait() const {
    return monitor_ != nullptr ? monitor_->time_collective_wait() : CallTimer(nullptr);
  }
  void check_wait(Clock::time_point since) const;
  [[noreturn]] void give_up(Failure cause, bool tells_other_ranks);
  void tell_every_rank(const Failure& cause) const noexcept;
  void receive_into(const SparseMessages& messages, const Arrival& arrival);
  int tag_now(ControlTag pair) const { return tag_of(pair) + comm_.agreement_parity(); }

  OwnedCommunicator& comm_;
  std::string_view operation_;
  PeerMonitor* monitor_;
  Wait wait_;
  bool nccl_requested_ = false;
  bool nccl_request_is_reduced_ = false;
  std::exception_ptr receive_error_;  // `make_room` threw this for the current set of messages.
};

}  // namespace twinmem::mpi::detail
