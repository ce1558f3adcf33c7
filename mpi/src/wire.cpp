#include "wire.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <sstream>

#include "base/warnings.hpp"

namespace twinmem::mpi::detail {
namespace {

std::string encode(const Terms& terms) { return (terms.host_fields ? 'h' : 'd') + terms.text; }
Terms decode(const std::string& text) { return {text.substr(1), text.front() == 'h'}; }

/// For a send that nobody will wait for.
const std::string& kept_for_ever(std::string text) {
  static auto* const texts = new std::list<std::string>;
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return texts->emplace_back(std::move(text));
}

}  // namespace

void Requests::abandon() noexcept {
  for (MPI_Request& handle : handles) {
    if (handle != MPI_REQUEST_NULL && mpi_running()) MPI_Request_free(&handle);
  }
  clear();
}

void Wire::set_peers(std::span<const int> peers) {
  peers_.assign(peers.begin(), peers.end());
  agreements_.clear();
}

bool Wire::knows(const Terms& terms) const {
  return std::ranges::find(agreements_, terms, &Agreement::terms) != agreements_.end();
}

std::optional<std::string> Wire::try_receive_text(int rank, int tag) const {
  int found = 0;
  MPI_Status status;
  check(MPI_Iprobe(rank, tag, comm_.get(), &found, &status), "MPI_Iprobe");
  if (found == 0) return std::nullopt;
  int count = 0;
  MPI_Get_count(&status, MPI_CHAR, &count);
  std::string text(static_cast<std::size_t>(count), '\0');
  check(MPI_Recv(text.data(), count, MPI_CHAR, rank, tag, comm_.get(), MPI_STATUS_IGNORE), "MPI_Recv");
  return text;
}

void Wire::disagree(int rank, const Terms& own, const Terms& theirs) const {
  std::istringstream own_lines(own.text);
  std::istringstream their_lines(theirs.text);
  std::string here;
  std::string there;
  while (here == there && std::getline(own_lines, here) && std::getline(their_lines, there)) {
  }
  if (own.text == theirs.text) {
    here = "moved its fields between host and device at another time";
    there = "not";
  }
  throw Error(fmt::format("twinmem: ranks disagree on an exchange: rank {} has {}, but rank {} has {}",
                          comm_.rank(), here, rank, there));
}

void Wire::watch(int rank, int tag, const Terms& terms) {
  int found = 0;
  MPI_Status status;
  check(MPI_Iprobe(rank, MPI_ANY_TAG, comm_.get(), &found, &status), "MPI_Iprobe");
  if (found == 0) return;
  const auto theirs = static_cast<std::size_t>(status.MPI_TAG);
  const bool same_exchange =
      status.MPI_TAG < first_control_tag && theirs / numbers == static_cast<std::size_t>(tag) / numbers;
  // While this rank swaps terms, the peer's own terms and then its data may rightly be waiting.
  const bool swapping = static_cast<std::size_t>(tag) % numbers == new_terms;
  if (same_exchange && status.MPI_TAG != tag) {
    if (theirs % numbers == new_terms)
      disagree(rank, terms, decode(try_receive_text(rank, status.MPI_TAG).value_or("d")));
    if (theirs % numbers < agreements_.size()) disagree(rank, terms, agreements_[theirs % numbers].terms);
    if (!swapping) disagree(rank, terms, {"an exchange that this rank has never made", false});
  }
  if (const auto reason = try_receive_text(rank, static_cast<int>(ControlTag::Failure))) throw Error(*reason);
}

void Wire::check_time(Clock::time_point start, int rank) const {
  if (timeout_ && Clock::now() - start > *timeout_) {
    throw Error(
        fmt::format("twinmem: rank {} did not answer rank {} within {} s; has it begun this exchange?", rank,
                    comm_.rank(), timeout_->count()));
  }
}

std::size_t Wire::agree(const Terms& terms) {
  const auto known = std::ranges::find(agreements_, terms, &Agreement::terms);
  if (known != agreements_.end()) return static_cast<std::size_t>(known - agreements_.begin());

  const int tag = tag_of(new_terms);
  auto text = std::make_unique<std::string>(encode(terms));
  Agreement agreement = {terms, std::vector(peers_.size(), terms.host_fields)};
  Requests sends;
  try {
    for (const int rank : peers_) {
      if (rank == comm_.rank()) continue;
      check(MPI_Isend(text->data(), static_cast<int>(text->size()), MPI_CHAR, rank, tag, comm_.get(),
                      sends.add(rank)),
            "MPI_Isend");
    }
    const Clock::time_point start = Clock::now();
    for (std::size_t i = 0; i < peers_.size(); ++i) {
      if (peers_[i] == comm_.rank()) continue;
      std::optional<std::string> answer = try_receive_text(peers_[i], tag);
      for (; !answer; answer = try_receive_text(peers_[i], tag)) {
        watch(peers_[i], tag, terms);
        check_time(start, peers_[i]);
      }
      const Terms theirs = decode(*answer);
      if (theirs.text != terms.text) disagree(peers_[i], terms, theirs);
      if (theirs.host_fields) agreement.host_fields[i] = true;
    }
    if (full()) agreements_.clear();
    wait(sends, 0, sends.handles.size(), tag, terms);
  } catch (...) {
    sends.abandon();
    static_cast<void>(text.release());  // MPI may still be reading it
    throw;
  }
  agreements_.push_back(std::move(agreement));
  return agreements_.size() - 1;
}

int Wire::take_tag(std::size_t number) {
  const int tag = tag_of(number);
  ++exchanges_;
  return tag;
}

bool Wire::test(Requests& requests, std::size_t first, std::size_t last) const {
  int done = 0;
  check(MPI_Testall(static_cast<int>(last - first), requests.handles.data() + first, &done,
                    MPI_STATUSES_IGNORE),
        "MPI_Testall");
  return done != 0;
}

void Wire::wait(Requests& requests, std::size_t first, std::size_t last, int tag, const Terms& terms) {
  constexpr unsigned polls_between_checks = 256;
  std::optional<Clock::time_point> start;
  for (unsigned polls = 1; !test(requests, first, last); ++polls) {
    if (polls % polls_between_checks != 0) continue;
    if (!start) start = Clock::now();
    for (std::size_t i = first; i < last; ++i) {
      if (test(requests, i, i + 1)) continue;
      watch(requests.ranks[i], tag, terms);
      check_time(*start, requests.ranks[i]);
    }
  }
}

void Wire::fail(const std::string& reason) noexcept {
  if (failure_) return;
  comm_.keep_for_ever();
  or_warn("telling peers of a failure", [&] {
    failure_ = reason;
    if (!mpi_running()) return;
    const std::string& text = kept_for_ever(reason);
    for (const int rank : peers_) {
      MPI_Request request = MPI_REQUEST_NULL;
      check(MPI_Isend(text.data(), static_cast<int>(text.size()), MPI_CHAR, rank,
                      static_cast<int>(ControlTag::Failure), comm_.get(), &request),
            "MPI_Isend");
      MPI_Request_free(&request);
    }
  });
}

void Wire::require_working() const {
  if (failure_)
    throw Error(fmt::format("twinmem: this plan has failed; make a new one. The cause was: {}", *failure_));
}

}  // namespace twinmem::mpi::detail
