#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "comm/mailbox.hpp"
#include "comm/tags.hpp"

namespace twinmem::mpi::detail {

/// What a rank is about to exchange: a line for each thing that its peers must agree on, in words fit for an
/// error.
using Terms = std::string;

/// Collective, inside `collectively`, for terms that are compared once and get no number. Throws `Error` if a
/// peer's differ. For each peer, it gives whether both ranks have host fields, or neither.
std::vector<bool> agree_on_terms(const Communicator& comm, std::span<const int> peers, const Terms& terms,
                                 bool host_fields);

/// Collective, inside `collectively`. Throws `Error` if the lines about `subject` differ from rank 0's.
void agree_with_all(const Communicator& comm, std::string_view subject, const Terms& terms);

/// The terms that a plan's peers have agreed on, which keep ranks that disagree from hanging or reading
/// garbage.
///
/// The first exchange on new terms compares them with every peer's, and gives them a number. From then on the
/// number is in each tag, so a rank that waits in vain can find the peer's message under another, and say
/// what differs.
class TermsBook {
 public:
  struct Entry {
    Terms terms;
    bool host_fields;             ///< on this rank, when they were agreed
    std::vector<bool> same_side;  ///< for each peer: when they were agreed, both had host fields, or neither
  };

  explicit TermsBook(Mailbox& mailbox) : mailbox_(mailbox) {}

  /// Also forgets all terms.
  void set_peers(std::vector<int> peers) noexcept;
  /// All ranks do this together.
  void forget() noexcept { entries_.clear(); }
  /// Whether these terms were agreed with this rank's fields on the other side.
  bool has_changed_sides(const Terms& terms, bool host_fields) const;

  /// True if agreeing on these terms would make every rank forget the others, since the numbers have run out.
  bool would_start_afresh(const Terms& terms) const;
  /// The number of `terms`. If they are new, this waits for every peer's, and throws `Error` if any differ.
  std::size_t number_of(const Terms& terms, bool host_fields);
  const Entry& operator[](std::size_t number) const { return entries_[number]; }

  /// The tag of the next exchange.
  int next_tag(std::size_t number) const {
    return DataTag{mailbox_.exchanges() % DataTag::turns, number}.value();
  }

  /// For waits in an exchange on `terms`, which must outlive the result.
  Mailbox::Diagnose diagnosis(const Terms& terms) const {
    return [this, &terms](int rank, int tag) { look_for_disagreement(rank, tag, terms); };
  }

 private:
  /// The number under which the terms themselves travel.
  static constexpr std::size_t new_terms = DataTag::numbers - 1;

  std::vector<bool> compare_with_peers(const Terms& terms, bool host_fields);
  void look_for_disagreement(int rank, int tag, const Terms& terms) const;
  [[noreturn]] void throw_difference(int rank, const Terms& own, const Terms& theirs) const;

  Mailbox& mailbox_;
  std::vector<int> peers_;
  std::vector<Entry> entries_;
};

}  // namespace twinmem::mpi::detail
