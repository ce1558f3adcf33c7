#include "wire.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "base/warnings.hpp"
#include "keep_for_ever.hpp"

namespace twinmem::mpi::detail {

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
  std::istringstream own_lines(own);
  std::istringstream their_lines(theirs);
  std::string here;
  std::string there;
  while (here == there && std::getline(own_lines, here) && std::getline(their_lines, there)) {
  }
  if (own == theirs) {
    throw Error(fmt::format(
        "twinmem: ranks {} and {} share a node, and only one of them has moved these fields between "
        "host and device; move both, or use the transport 'staged'",
        comm_.rank(), rank));
  }
  throw Error(fmt::format("twinmem: ranks disagree on an exchange: rank {} has {}, but rank {} has {}",
                          comm_.rank(), here, rank, there));
}

void Wire::look_for_disagreement(int rank, int tag, const Terms& terms) const {
  int found = 0;
  MPI_Status status;
  check(MPI_Iprobe(rank, MPI_ANY_TAG, comm_.get(), &found, &status), "MPI_Iprobe");
  if (found == 0 || status.MPI_TAG == tag || status.MPI_TAG >= first_control_tag) return;
  const auto own = static_cast<std::size_t>(tag) / 2;
  const auto theirs = static_cast<std::size_t>(status.MPI_TAG) / 2;
  if (theirs / numbers != own / numbers) return;  // it belongs to a later exchange
  const std::size_t number = theirs % numbers;
  if (number == new_terms)
    disagree(rank, terms, try_receive_text(rank, status.MPI_TAG).value_or(" ").substr(1));
  // Once the peer has this rank's new terms, its data may rightly be waiting under the next number.
  if (number < agreements_.size()) disagree(rank, terms, agreements_[number].terms);
}

void Wire::watch(Requests& requests, std::size_t index, const Terms& terms) {
  if (test(requests, index, index + 1)) return;
  const auto [rank, tag] = requests.envelopes[index];
  look_for_disagreement(rank, tag, terms);
  constexpr int failure = static_cast<int>(ControlTag::Failure);
  int failed = 0;
  check(MPI_Iprobe(rank, failure, comm_.get(), &failed, MPI_STATUS_IGNORE), "MPI_Iprobe");
  // What it sent before it failed still counts.
  if (failed != 0 && !test(requests, index, index + 1))
    throw Error(try_receive_text(rank, failure).value_or(""));
}

void Wire::check_time(Clock::time_point start, int rank) const {
  if (timeout_ && Clock::now() - start > *timeout_) {
    throw Error(
        fmt::format("twinmem: rank {} did not answer rank {} within {} s; has it begun this exchange?", rank,
                    comm_.rank(), timeout_->count()));
  }
}

std::size_t Wire::agree(const Terms& terms, bool host_fields) {
  const auto known = std::ranges::find(agreements_, terms, &Agreement::terms);
  if (known != agreements_.end()) return static_cast<std::size_t>(known - agreements_.begin());

  const int tag = tag_of(new_terms);
  auto text = std::make_unique<std::string>((host_fields ? 'h' : 'd') + terms);
  Agreement agreement = {terms, std::vector(peers_.size(), true)};
  Requests sends;
  try {
    for (const int rank : peers_) {
      if (rank == comm_.rank()) continue;
      check(MPI_Isend(text->data(), static_cast<int>(text->size()), MPI_CHAR, rank, tag, comm_.get(),
                      sends.add(rank, tag)),
            "MPI_Isend");
    }
    const Clock::time_point start = Clock::now();
    for (std::size_t i = 0; i < peers_.size(); ++i) {
      if (peers_[i] == comm_.rank()) continue;
      std::optional<std::string> answer = try_receive_text(peers_[i], tag);
      for (; !answer; answer = try_receive_text(peers_[i], tag)) {
        look_for_disagreement(peers_[i], tag, terms);
        if (const auto reason = try_receive_text(peers_[i], static_cast<int>(ControlTag::Failure)))
          throw Error(*reason);
        check_time(start, peers_[i]);
      }
      if (answer->substr(1) != terms) disagree(peers_[i], terms, answer->substr(1));
      agreement.same_side[i] = answer->front() == text->front();
    }
    if (full()) agreements_.clear();
    wait(sends, 0, sends.handles.size(), terms);
  } catch (...) {
    text.release();  // NOLINT(bugprone-unused-return-value): MPI may still be reading it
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

void Wire::wait(Requests& requests, std::size_t first, std::size_t last, const Terms& terms) {
  constexpr unsigned polls_between_checks = 256;
  std::optional<Clock::time_point> start;
  for (unsigned polls = 1; !test(requests, first, last); ++polls) {
    if (polls % polls_between_checks != 0) continue;
    if (!start) start = Clock::now();
    for (std::size_t i = first; i < last; ++i) {
      watch(requests, i, terms);
      if (requests.handles[i] != MPI_REQUEST_NULL) check_time(*start, requests.envelopes[i].rank);
    }
  }
}

void Wire::fail(const std::string& reason) noexcept {
  if (failure_) return;
  comm_.keep_for_ever();
  or_warn("telling peers of a failure", [&] {
    failure_ = reason;
    if (!mpi_running()) return;
    const std::string_view text = *keep_for_ever(reason);
    for (const int rank : peers_) {
      if (rank == comm_.rank()) continue;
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
