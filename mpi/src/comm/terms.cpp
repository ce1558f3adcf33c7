#include "comm/terms.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "comm/discovery.hpp"
#include "comm/keep_for_ever.hpp"

namespace twinmem::mpi::detail {

namespace {

/// Terms travel behind one letter, which says whether the sender has host fields.
std::string with_side(const Terms& terms, bool host_fields) { return (host_fields ? 'h' : 'd') + terms; }

[[noreturn]] void throw_first_difference(int own_rank, const Terms& own, int rank, const Terms& theirs,
                                         std::string_view subject = "an exchange") {
  std::istringstream own_lines(own);
  std::istringstream their_lines(theirs);
  std::string here;
  std::string there;
  while (here == there && std::getline(own_lines, here) && std::getline(their_lines, there)) {
  }
  throw Error(fmt::format("twinmem: ranks disagree on {}: rank {} has {}, but rank {} has {}", subject,
                          own_rank, here, rank, there));
}

}  // namespace

std::vector<bool> agree_on_terms(const Communicator& comm, std::span<const int> peers, const Terms& terms,
                                 bool host_fields) {
  const std::string own = with_side(terms, host_fields);
  std::map<int, std::vector<char>> letters;
  for (const int rank : peers) letters[rank].assign(own.begin(), own.end());
  std::vector<bool> same_side;
  for (const auto& [rank, letter] : deliver(comm, letters)) {
    const Terms theirs(letter.begin() + 1, letter.end());
    if (theirs != terms) throw_first_difference(comm.rank, terms, rank, theirs);
    same_side.push_back(letter.front() == own.front());
  }
  return same_side;
}

void agree_with_all(const Communicator& comm, std::string_view subject, const Terms& terms) {
  std::array length = {comm.rank == 0 ? static_cast<int>(terms.size()) : 0};
  reduce_over_ranks<int>(comm, length, MPI_INT, MPI_MAX);
  Terms first = comm.rank == 0 ? terms : Terms(static_cast<std::size_t>(length[0]), '\0');
  checkpoint(comm);
  check(MPI_Bcast(first.data(), length[0], MPI_CHAR, 0, comm.handle), "MPI_Bcast");
  if (first != terms) throw_first_difference(comm.rank, terms, 0, first, subject);
}

void TermsBook::set_peers(std::vector<int> peers) noexcept {
  peers_ = std::move(peers);
  entries_.clear();
}

bool TermsBook::has_changed_sides(const Terms& terms, bool host_fields) const {
  const auto known = std::ranges::find(entries_, terms, &Entry::terms);
  return known != entries_.end() && known->host_fields != host_fields;
}

bool TermsBook::would_start_afresh(const Terms& terms) const {
  return entries_.size() == new_terms && std::ranges::find(entries_, terms, &Entry::terms) == entries_.end();
}

std::size_t TermsBook::number_of(const Terms& terms, bool host_fields) {
  const auto known = std::ranges::find(entries_, terms, &Entry::terms);
  if (known != entries_.end()) return static_cast<std::size_t>(known - entries_.begin());
  std::vector<bool> same_side = compare_with_peers(terms, host_fields);
  entries_.push_back({terms, host_fields, std::move(same_side)});
  return entries_.size() - 1;
}

std::vector<bool> TermsBook::compare_with_peers(const Terms& terms, bool host_fields) {
  const Communicator& comm = mailbox_.comm();
  const int tag = next_tag(new_terms);
  auto text = std::make_unique<std::string>(with_side(terms, host_fields));
  std::vector<bool> same_side(peers_.size(), true);
  Requests sends;
  try {
    for (const int rank : peers_) {
      if (rank != comm.rank) sends.send(comm, std::as_bytes(std::span(*text)), rank, tag);
    }
    for (std::size_t i = 0; i < peers_.size(); ++i) {
      if (peers_[i] == comm.rank) continue;
      const std::string answer = mailbox_.receive_text(peers_[i], tag, diagnosis(terms));
      if (answer.substr(1) != terms) throw_difference(peers_[i], terms, answer.substr(1));
      same_side[i] = answer.front() == text->front();
    }
    // Before the wait, in which a peer's data under number 0 must not be read as the old terms'.
    if (entries_.size() == new_terms) entries_.clear();
    mailbox_.wait(sends, 0, sends.size(), diagnosis(terms));
  } catch (...) {
    if (mailbox_.abandon(sends)) keep_for_ever(std::move(text));
    throw;
  }
  return same_side;
}

void TermsBook::look_for_disagreement(int rank, int tag, const Terms& terms) const {
  const std::optional<Arrival> arrival = probe(mailbox_.comm(), rank, MPI_ANY_TAG);
  if (!arrival || arrival->tag == tag || arrival->tag >= first_control_tag) return;
  const DataTag theirs = DataTag::of(arrival->tag);
  if (theirs.turn != DataTag::of(tag).turn) return;  // it belongs to a later exchange
  if (theirs.number == new_terms) {
    throw_difference(rank, terms, mailbox_.receive_text(rank, arrival->tag, diagnosis(terms)).substr(1));
  }
  // Once the peer has this rank's new terms, its data may rightly be waiting under the next number.
  if (theirs.number < entries_.size()) throw_difference(rank, terms, entries_[theirs.number].terms);
}

void TermsBook::throw_difference(int rank, const Terms& own, const Terms& theirs) const {
  const int own_rank = mailbox_.comm().rank;
  if (own == theirs) {
    throw Error(fmt::format(
        "twinmem: ranks {} and {} share a node, and only one of them has moved these fields between "
        "host and device; move both, or use the transport 'staged'",
        own_rank, rank));
  }
  throw_first_difference(own_rank, own, rank, theirs);
}

}  // namespace twinmem::mpi::detail
