#include "comm/mailbox.hpp"

#include <fmt/core.h>

#include <new>

#include "comm/keep_for_ever.hpp"
#include "comm/tags.hpp"

namespace twinmem::mpi::detail {

constexpr unsigned polls_between_checks = 256;

std::unique_ptr<Farewells> Mailbox::prepare_peers(std::span<const int> peers) const {
  return std::make_unique<Farewells>(comm_, peers);
}

void Mailbox::set_peers(std::unique_ptr<Farewells> prepared) noexcept {
  if (farewells_) farewells_->set_in_force(false);
  farewells_ = std::move(prepared);
  farewells_->set_in_force(true);
}

void Mailbox::check_time(Clock::time_point start, int rank) const {
  if (timeout_ && Clock::now() - start > *timeout_) {
    throw Error(
        fmt::format("twinmem: rank {} did not answer rank {} within {} s; has it begun this exchange?", rank,
                    comm().rank, timeout_->count()));
  }
}

void Mailbox::watch(Requests& requests, std::size_t index, const Diagnose& diagnose) {
  if (requests.test(index, index + 1)) return;
  diagnose(requests[index].rank, requests[index].tag);
  const Failure* const failure = farewells_->failure_of(requests[index].rank, exchanges_);
  // What it sent before it failed still counts.
  if (failure != nullptr && !requests.test(index, index + 1)) throw PeerFailed(*failure);
}

void Mailbox::wait(Requests& requests, std::size_t first, std::size_t last, const Diagnose& diagnose) {
  std::optional<Clock::time_point> start;
  for (unsigned polls = 1; !requests.test(first, last); ++polls) {
    if (polls % polls_between_checks != 0) continue;
    if (!start) start = Clock::now();
    for (std::size_t i = first; i < last; ++i) {
      watch(requests, i, diagnose);
      if (requests[i].handle != MPI_REQUEST_NULL) check_time(*start, requests[i].rank);
    }
  }
}

std::string Mailbox::receive_text(int rank, int tag, const Diagnose& diagnose) {
  for (const Clock::time_point start = Clock::now();; check_time(start, rank)) {
    const Failure* const failure = farewells_->failure_of(rank, exchanges_ + 1);
    if (const std::optional<Arrival> arrival = probe(comm(), rank, tag)) {
      std::string text(arrival->bytes, '\0');
      receive(comm(), *arrival, std::as_writable_bytes(std::span(text)));
      return text;
    }
    diagnose(rank, tag);
    if (failure != nullptr) throw PeerFailed(*failure);
  }
}

Mailbox::Ballot Mailbox::least_of_all(const Ballot& own) {
  *ballot_ = own;
  MPI_Request request = MPI_REQUEST_NULL;
  check(MPI_Iallreduce(MPI_IN_PLACE, ballot_->data(), std::tuple_size_v<Ballot>, MPI_INT64_T, MPI_MIN,
                       comm().handle, &request),
        "MPI_Iallreduce");
  try {
    const Clock::time_point start = Clock::now();
    for (unsigned polls = 1;; ++polls) {
      int done = 0;
      check(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
      if (done != 0) return *ballot_;
      if (polls % polls_between_checks != 0) continue;
      if (const Failure* const failure = farewells_->any_failure(exchanges_ + 1)) throw PeerFailed(*failure);
      if (timeout_ && Clock::now() - start > *timeout_) {
        throw Error(fmt::format("twinmem: rank {} waited {} s for the other ranks; have all made this call?",
                                comm().rank, timeout_->count()));
      }
    }
  } catch (...) {
    comm_->set_loose_ends(lost_requests_ = true);  // a collective request can be neither cancelled nor freed
    keep_for_ever(std::move(ballot_));
    throw;
  }
}

bool Mailbox::abandon(Requests& requests) noexcept {
  // Even a send that is complete may never be received.
  if (requests.size() != 0) comm_->set_loose_ends(true);
  const bool unfinished = requests.any_unfinished();
  // They are not freed: on a communicator of one rank, MPICH 4.0 would reuse a request that is still queued.
  try {
    abandoned_.take_unfinished(requests);
  } catch (const std::bad_alloc&) {
    lost_requests_ = true;
    abandoned_.clear();
    requests.clear();
  }
  return unfinished;
}

void Mailbox::fail(const Failure& failure) noexcept {
  if (failure_) return;
  failure_ = failure;
  if (farewells_) farewells_->send(failure);
}

void Mailbox::require_working() const {
  if (!failure_) return;
  throw Error(fmt::format("twinmem: this plan has failed; make a new one. The cause was on rank {}: {}",
                          failure_->rank, failure_->cause()));
}

void Mailbox::discard(const Arrival& arrival) const {
  // With no memory for it, it is cut short. That is an error, but it completes the peer's send.
  const std::unique_ptr<std::byte[]> bin(new (std::nothrow) std::byte[arrival.bytes]);
  MPI_Recv(bin.get(), bin ? static_cast<int>(arrival.bytes) : 0, MPI_BYTE, arrival.rank, arrival.tag,
           comm().handle, MPI_STATUS_IGNORE);
}

void Mailbox::clear_after_failure() {
  // A farewell is behind all that its sender sent, so once all are here, only what has arrived is left.
  for (bool heard = false, quiet = false; !heard || !quiet;) {
    heard = farewells_->heard_from_all();
    const std::optional<Arrival> arrival = probe(comm(), MPI_ANY_SOURCE, MPI_ANY_TAG);
    quiet = !arrival;
    if (arrival)
      arrival->tag == tag_of(ControlTag::Farewell) ? farewells_->accept(*arrival) : discard(*arrival);
  }
  abandoned_.cancel_receives();
  abandoned_.wait();
  abandoned_.clear();
  comm_->set_loose_ends(lost_requests_);
  // Or the loop above could swallow what a faster rank sends next.
  check(MPI_Barrier(comm().handle), "MPI_Barrier");
}

}  // namespace twinmem::mpi::detail
