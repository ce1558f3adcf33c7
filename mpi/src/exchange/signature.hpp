// A signature is a text with a line for each thing that the ranks of an exchange must agree on, such as the
// operation, the depth and each field's type. Ranks that differ would hang or read garbage, so they compare
// their signatures first, and an error quotes the first line that differs.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "comm/collective.hpp"
#include "pattern/pattern.hpp"

namespace twinmem::mpi::detail {

using Signature = std::string;

/// Returns a hash of the signature, and its negation. After an agreement, `hashes_differ` tells from the two
/// minima whether any signatures differ.
std::array<std::int64_t, 2> hashes_of(const Signature& signature);
bool hashes_differ(std::int64_t least, std::int64_t least_negated);

/// Says how a rank stores its fields. Ranks may differ in this, and send it along with their signatures.
struct FieldStorage {
  bool host_fields = false;
  MessageOrders orders = {};
};

/// Holds how a rank and its peers stored their fields when they compared their signatures.
struct KnownStorage {
  FieldStorage own;
  std::vector<bool> same_side = {};  ///< says for each peer whether both ranks had host fields or neither had
  std::vector<MessageOrders> peers_orders = {};
};

/// Throws `Error` if a peer's signature differs. Only the peers are involved.
KnownStorage compare_with_peers(Collective& collective, std::span<const int> peers,
                                const Signature& signature, const FieldStorage& own);

/// Throws `Error` if the ranks' signatures, which describe `subject`, differ. An empty one agrees with any.
void compare_on_all_ranks(Collective& collective, std::string_view subject, const Signature& signature);

/// Keeps the signatures of a plan's plain exchanges, so that each is compared only once.
///
/// Every rank gives a signature the same number, and that number is part of each tag. A rank that waits in
/// vain can therefore find the peer's message under another tag, and say what differs.
class SignatureCache {
 public:
  struct Entry {
    Signature signature;
    KnownStorage storage;
  };

  explicit SignatureCache(std::shared_ptr<PeerMonitor> monitor) : monitor_(std::move(monitor)) {}

  /// Sets the peers, and forgets all signatures.
  void set_peers(std::vector<int> peers) noexcept;
  /// Forgets all signatures. All ranks must make this call at the same point.
  void clear() noexcept { entries_.clear(); }
  /// Returns true if the signature was compared while this rank's fields were on the other side.
  bool has_changed_sides(const Signature& signature, bool host_fields) const;

  /// Returns true if the numbers have run out, so that this signature would make every rank forget the
  /// others.
  bool would_renumber(const Signature& signature) const;
  /// Returns the signature's number. If the signature is new, this waits for every peer's, and throws `Error`
  /// if one differs.
  std::size_t number_of(const Signature& signature, const FieldStorage& own);
  const Entry& operator[](std::size_t number) const { return entries_[number]; }

  /// Counts an exchange with that signature number, and returns its tag.
  int take_tag(std::size_t number);
  /// Returns the number of tags that have been taken.
  std::uint64_t exchanges() const { return exchanges_; }
  /// Throws `Error` if that peer has another signature for one of the last `max_exchanges_in_flight`
  /// exchanges, or for the next exchange, whose signature is `being_compared`. The receives of all exchanges
  /// that have taken a tag must have been posted.
  void look_for_mismatch(int rank, const Signature* being_compared = nullptr) const;
  void look_for_mismatch_with_any_peer() const;

 private:
  class Sends;

  /// A signature travels under this number while it is compared.
  static constexpr std::size_t new_signature = PlainTag::signature_numbers - 1;

  static int tag_of_next_exchange(std::size_t number, std::uint64_t exchanges) {
    return PlainTag{exchanges % PlainTag::sequence_numbers, number}.value();
  }
  KnownStorage compare(const Signature& signature, const FieldStorage& own);
  std::string receive_text(const Arrival& arrival) const;
  /// Returns the signature with that number, or a line that stands for it if it has been forgotten.
  Signature signature_with(std::size_t number) const;

  std::shared_ptr<PeerMonitor> monitor_;
  std::vector<int> peers_;
  std::vector<Entry> entries_;
  std::uint64_t exchanges_ = 0;
  // It has the signature numbers of the latest exchanges, at their sequence numbers modulo its size.
  std::array<std::size_t, max_exchanges_in_flight> recent_numbers_ = {};
};

}  // namespace twinmem::mpi::detail
