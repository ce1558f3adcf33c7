#include "comm/collective.hpp"

#include <fmt/core.h>

#include <limits>
#include <string>
#include <utility>

namespace twinmem::mpi::detail {
namespace {

/// An agreement throws this once all ranks know the failure. Only `Collective::fail_on_every_rank` catches
/// it.
struct AgreedFailure {
  Failure failure;
};

/// A rank throws this when a neighbour has refused its message, because that neighbour is in an agreement.
struct NeighbourRefused {};

constexpr std::int64_t none = std::numeric_limits<std::int64_t>::max();

std::int64_t microseconds_in(std::chrono::duration<double> time) {
  return std::chrono::duration_cast<std::chrono::microseconds>(time).count();
}

std::string timeout_text(int rank, double seconds) {
  return fmt::format("rank {} waited {} s for the other ranks; have all made this call?", rank, seconds);
}

}  // namespace

/// Every member is reduced with `MPI_MIN`.
struct Collective::Vote {
  std::int64_t failed_rank = none;
  std::int64_t gave_up_rank = none;          ///< has given up on this agreement or the previous one
  std::int64_t gave_up_microseconds = none;  ///< is the timeout at which it gave up
  std::int64_t operation = none;             ///< is a hash of the call's name
  std::int64_t negated_operation = none;
  // These two are microseconds on the system clock.
  std::int64_t half_of_timeout = none;  ///< is the time at which half of this rank's timeout has passed
  std::int64_t negated_entry_time = none;
  std::int64_t negated_nccl_request = 0;
  Values values = {};
};

Collective::Collective(OwnedCommunicator& comm, std::string_view operation, PeerMonitor* monitor, Wait wait)
    : comm_(comm), operation_(operation), monitor_(monitor), wait_(wait) {}

Collective::Vote Collective::own_vote(const Values& values) const {
  const auto operation = static_cast<std::int64_t>(std::hash<std::string_view>{}(operation_) >> 1U);
  return {.operation = operation,
          .negated_operation = -operation,
          .negated_nccl_request = nccl_requested_ ? -1 : 0,
          .values = values};
}

Collective::Values Collective::agree(const Values& own, const SparseMessages& messages) {
  Vote all = own_vote(own);
  if (const std::optional<Failure> failure = vote(all, std::nullopt, messages)) throw AgreedFailure{*failure};
  if (receive_error_) std::rethrow_exception(std::exchange(receive_error_, nullptr));
  return all.values;
}

std::optional<Failure> Collective::first_failure(const std::optional<Failure>& own, Values& values) {
  Vote all = own_vote(values);
  if (own) all.failed_rank = rank();
  const std::optional<Failure> failure = vote(all, own, {});
  values = all.values;
  return failure;
}

bool Collective::nccl_is_requested_on_any_rank() {
  if (!nccl_request_is_reduced_) agree();
  return nccl_requested_;
}

void Collective::fail_on_every_rank() {
  const MeasuredScope own_calls;
  std::optional<Failure> failure;
  Vote all = own_vote({});
  try {
    throw;
  } catch (const AgreedFailure& agreed) {
    failure = agreed.failure;
  } catch (const NeighbourRefused&) {
    // The neighbour's own failure is the cause, so this rank's comes after that of every rank.
    all.failed_rank = std::int64_t{size()} + rank();
    failure = Failure::of(rank(), "a neighbour was not in this call; every rank makes every call");
  } catch (...) {
    all.failed_rank = rank();
    failure = Failure::of_current_exception(rank());
  }
  try {
    if (all.failed_rank != none && !comm_.is_abandoned()) failure = vote(all, failure, {});
  } catch (const AgreedFailure& agreed) {
    failure = agreed.failure;
  }
  failure->throw_as(fmt::format("twinmem: {}: on rank {}, {}", operation_, failure->rank, failure->cause()));
}

std::optional<Failure> Collective::vote(Vote& all, const std::optional<Failure>& failure,
                                        const SparseMessages& messages) {
  const bool may_give_up = std::exchange(wait_, Wait::ForEver) == Wait::UntilTimeout;
  reduce(all, messages, may_give_up);
  // A rank that times out cannot cancel its `MPI_Iallreduce`, so a late rank sees that reduction succeed. If
  // any rank came after half of the shortest timeout, all ranks therefore reduce again, and learn whether one
  // has given up.
  if (all.gave_up_rank == none && -all.negated_entry_time > all.half_of_timeout) reduce(all, {}, may_give_up);
  comm_.count_agreement();
  nccl_requested_ = all.negated_nccl_request != 0;
  nccl_request_is_reduced_ = true;

  if (all.gave_up_rank != none) {
    const auto departed = static_cast<int>(all.gave_up_rank);
    give_up(Failure::of(departed,
                        all.gave_up_microseconds == none
                            ? "a peer has failed"
                            : timeout_text(departed, static_cast<double>(all.gave_up_microseconds) / 1e6)),
            false);
  }
  if (all.failed_rank != none) {
    Failure first = failure.value_or(Failure{});
    check(
        MPI_Bcast(&first, sizeof first, MPI_BYTE, static_cast<int>(all.failed_rank % size()), comm().handle),
        "MPI_Bcast");
    return first;
  }
  if (all.operation == -all.negated_operation) return std::nullopt;
  return Failure::of(
      rank(), "this call was made, but another rank made a different one; every rank makes every call");
}

void Collective::reduce(Vote& vote, const SparseMessages& messages, bool may_give_up) {
  const auto now = [] { return microseconds_in(std::chrono::system_clock::now().time_since_epoch()); };
  // MPI may write to the vote after this rank has given up, so a vote that can be abandoned is on the heap.
  std::unique_ptr<Vote> abandonable(may_give_up ? new (std::nothrow) Vote : nullptr);
  Vote* const buffer = abandonable ? abandonable.get() : &vote;
  *buffer = vote;
  Requests sends;
  sends.reserve(messages.outgoing.size());
  if (abandonable && monitor_->timeout())
    buffer->half_of_timeout = now() + microseconds_in(*monitor_->timeout() / 2);

  for (const auto& [to, bytes] : messages.outgoing)
    sends.send_synchronously(comm(), bytes, to, tag_now(ControlTag::Sparse));
  std::optional<MPI_Request> reduction;
  const auto is_done = [&] {
    while (const auto arrival = probe(comm(), MPI_ANY_SOURCE, tag_now(ControlTag::Sparse)))
      receive_into(messages, *arrival);
    while (const auto arrival = probe(comm(), MPI_ANY_SOURCE, tag_now(ControlTag::Neighbour))) {
      discard(comm(), *arrival);
      check(MPI_Send(nullptr, 0, MPI_BYTE, arrival->rank, tag_of(ControlTag::Refusal), comm().handle),
            "MPI_Send");
    }
    // A synchronous send completes once it is matched, so the reduction ends only after all have been
    // received.
    if (!reduction && sends.test()) {
      buffer->negated_entry_time = -now();
      check(MPI_Iallreduce(MPI_IN_PLACE, buffer, sizeof(Vote) / sizeof(std::int64_t), MPI_INT64_T, MPI_MIN,
                           comm().handle, &reduction.emplace()),
            "MPI_Iallreduce");
    }
    int done = 0;
    if (reduction) check(MPI_Test(&*reduction, &done, MPI_STATUS_IGNORE), "MPI_Test");
    return done != 0;
  };
  const CallTimer timer = time_wait();
  PeerMonitor::wait_until(is_done, [&](Clock::time_point since) {
    try {
      if (abandonable) check_wait(since);
    } catch (...) {
      // NOLINTNEXTLINE(bugprone-unused-return-value): a collective request can be neither cancelled nor freed
      static_cast<void>(abandonable.release());
      give_up(Failure::of_current_exception(rank()), true);
    }
  });
  vote = *buffer;
}

void Collective::check_wait(Clock::time_point since) const {
  monitor_->poll();
  monitor_->throw_if_any_peer([](const Failure& failure) { return !failure.joins_agreement; });
  if (const std::optional<Arrival> arrival = probe(comm(), MPI_ANY_SOURCE, tag_of(ControlTag::GaveUp))) {
    Failure failure;
    receive(comm(), *arrival, writable_bytes_of(failure));
    throw PeerFailed(failure);
  }
  const Timeout timeout = monitor_->timeout();
  if (timeout && Clock::now() - since > *timeout) throw Error(timeout_text(rank(), timeout->count()));
}

void Collective::give_up(Failure cause, bool tells_other_ranks) {
  comm_.abandon();
  if (monitor_ != nullptr) monitor_->shut_down(cause);
  // Nobody waits for this last vote, and its memory is never freed. The ranks that get here later read it.
  if (auto* const last = tells_other_ranks ? new (std::nothrow) Vote{.gave_up_rank = rank()} : nullptr) {
    if (cause.rank == rank() && monitor_->timeout())
      last->gave_up_microseconds = microseconds_in(*monitor_->timeout());
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, last, sizeof(Vote) / sizeof(std::int64_t), MPI_INT64_T, MPI_MIN,
                   comm().handle, &request);
  }
  if (tells_other_ranks && cause.rank == rank()) tell_every_rank(cause);
  throw AgreedFailure{cause};
}

// A late rank that sends to this one never begins the reduction, since nobody receives its message any more.
// This rank cannot know which ranks those are.
void Collective::tell_every_rank(const Failure& cause) const noexcept {
  const Failure* const message = new (std::nothrow) Failure(cause);  // The sends may never complete.
  for (int to = 0; message != nullptr && to < size(); ++to) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (to != rank() && MPI_Isend(message, sizeof cause, MPI_BYTE, to, tag_of(ControlTag::GaveUp),
                                  comm().handle, &request) == MPI_SUCCESS)
      MPI_Request_free(&request);
  }
}

void Collective::receive_into(const SparseMessages& messages, const Arrival& arrival) {
  if (!messages.make_room || receive_error_) return discard(comm(), arrival);
  std::span<std::byte> room;
  try {
    room = messages.make_room(arrival.rank, arrival.bytes);
  } catch (...) {
    receive_error_ = std::current_exception();
  }
  room.size() == arrival.bytes ? receive(comm(), arrival, room) : discard(comm(), arrival);
}

void Collective::exchange_with_neighbours(const SparseMessages& messages) {
  const int tag = tag_now(ControlTag::Neighbour);
  Requests sends;
  sends.reserve(messages.outgoing.size());
  std::vector<int> awaited;
  awaited.reserve(messages.outgoing.size());
  for (const auto& message : messages.outgoing) awaited.push_back(message.first);

  for (const auto& [to, bytes] : messages.outgoing) sends.send(comm(), bytes, to, tag);
  bool refused = false;
  const auto has_answered = [&](int neighbour) {
    if (const auto arrival = probe(comm(), neighbour, tag)) return receive_into(messages, *arrival), true;
    const auto refusal = probe(comm(), neighbour, tag_of(ControlTag::Refusal));
    if (refusal) receive(comm(), *refusal, {}), refused = true;
    return refusal.has_value();
  };
  const CallTimer timer = time_wait();
  while (!awaited.empty()) std::erase_if(awaited, has_answered);
  while (!sends.test()) {
  }
  if (receive_error_) std::rethrow_exception(std::exchange(receive_error_, nullptr));
  if (refused) throw NeighbourRefused{};
}

}  // namespace twinmem::mpi::detail
