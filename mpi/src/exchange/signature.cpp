#include "exchange/signature.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "comm/sparse_exchange.hpp"

namespace twinmem::mpi::detail {
namespace {

/// A signature travels behind one line. Its first character says whether the sender has host fields, and a
/// digit follows for each axis of each field's order.
std::string message_of(const Signature& signature, const FieldStorage& storage) {
  std::string message(1, storage.host_fields ? 'h' : 'd');
  for (const AxisOrder& order : storage.orders) {
    for (const std::uint8_t axis : order) message += static_cast<char>('0' + axis);
  }
  return message + '\n' + signature;
}

Signature signature_in(std::string_view message) { return Signature(message.substr(message.find('\n') + 1)); }

[[noreturn]] void throw_first_difference(int own_rank, const Signature& own, int rank,
                                         const Signature& theirs, std::string_view subject = "an exchange") {
  const auto lines = first_difference(own, theirs);
  if (!lines) {
    throw Error(
        fmt::format("twinmem: only one of ranks {} and {} has moved these fields between "
                    "host and device; move them on both, or use the transport 'staged'",
                    own_rank, rank));
  }
  throw Error(fmt::format("twinmem: ranks disagree on {}: rank {} has {}, but rank {} has {}", subject,
                          own_rank, lines->first, rank, lines->second));
}

/// Adds the next peer to `known`. Throws `Error` unless that peer's message holds `signature`.
void add_peer(KnownStorage& known, int own_rank, const Signature& signature, int rank,
              std::string_view message) {
  if (const Signature theirs = signature_in(message); theirs != signature)
    throw_first_difference(own_rank, signature, rank, theirs);
  known.same_side.push_back((message.front() == 'h') == known.own.host_fields);
  const std::string_view digits = message.substr(1, message.find('\n') - 1);
  MessageOrders& orders = known.peers_orders.emplace_back(digits.size() / field_axes);
  for (std::size_t i = 0; i < digits.size(); ++i)
    orders[i / field_axes].at(i % field_axes) = static_cast<std::uint8_t>(digits[i] - '0');
}

}  // namespace

KnownStorage compare_with_peers(Collective& collective, std::span<const int> peers,
                                const Signature& signature, const FieldStorage& own) {
  const std::string message = message_of(signature, own);
  std::map<int, std::vector<char>> outgoing;
  for (const int rank : peers) outgoing[rank].assign(message.begin(), message.end());
  KnownStorage known = {own};
  for (const auto& [rank, theirs] : neighbour_exchange(collective, outgoing))
    add_peer(known, collective.rank(), signature, rank, {theirs.data(), theirs.size()});
  return known;
}

std::array<std::int64_t, 2> hashes_of(const Signature& signature) {
  if (signature.empty()) return {INT64_MAX, INT64_MAX};
  const auto hash = static_cast<std::int64_t>(std::hash<Signature>{}(signature) >> 2U);
  return {hash, -hash};
}

bool hashes_differ(std::int64_t least, std::int64_t least_negated) {
  return least != INT64_MAX && least != -least_negated;
}

void compare_on_all_ranks(Collective& collective, std::string_view subject, const Signature& signature) {
  const auto [hash, negated] = hashes_of(signature);
  const Collective::Values least =
      collective.agree({hash, negated, signature.empty() ? INT64_MAX : collective.rank()});
  if (!hashes_differ(least[0], least[1])) return;
  const auto root = static_cast<int>(least[2]);
  const auto length =
      static_cast<int>(-collective.agree({collective.rank() == root ? -std::ssize(signature) : 0})[0]);
  Signature first = collective.rank() == root ? signature : Signature(static_cast<std::size_t>(length), '\0');
  collective.agree();
  check(MPI_Bcast(first.data(), length, MPI_CHAR, root, collective.comm().handle), "MPI_Bcast");
  if (!signature.empty() && first != signature)
    throw_first_difference(collective.rank(), signature, root, first, subject);
  collective.agree();  // Another rank has a difference, so this throws its error.
}

/// Keeps a signature's text for as long as MPI may be sending it.
class SignatureCache::Sends final : public DeferredRelease {
 public:
  Sends(std::shared_ptr<PeerMonitor> monitor, std::string text)
      : monitor_(std::move(monitor)), text_(std::move(text)) {}

  const std::string& text() const { return text_; }
  Requests& requests() { return requests_; }
  void send(int rank, int tag) {
    requests_.send(monitor_->comm(), std::as_bytes(std::span(text_)), rank, tag);
  }

  bool try_release(const ReleaseLimits& limits) noexcept override {
    return requests_.are_over(limits.may_call_mpi);
  }

 private:
  std::shared_ptr<PeerMonitor> monitor_;
  std::string text_;
  Requests requests_;
};

void SignatureCache::set_peers(std::vector<int> peers) noexcept {
  peers_ = std::move(peers);
  entries_.clear();
}

bool SignatureCache::has_changed_sides(const Signature& signature, bool host_fields) const {
  const auto known = std::ranges::find(entries_, signature, &Entry::signature);
  return known != entries_.end() && known->storage.own.host_fields != host_fields;
}

bool SignatureCache::would_renumber(const Signature& signature) const {
  return entries_.size() == new_signature &&
         std::ranges::find(entries_, signature, &Entry::signature) == entries_.end();
}

std::size_t SignatureCache::number_of(const Signature& signature, const FieldStorage& own) {
  const auto known = std::ranges::find(entries_, signature, &Entry::signature);
  if (known != entries_.end()) return static_cast<std::size_t>(known - entries_.begin());
  KnownStorage storage = compare(signature, own);
  entries_.push_back({signature, std::move(storage)});
  return entries_.size() - 1;
}

std::string SignatureCache::receive_text(const Arrival& arrival) const {
  std::string text(arrival.bytes, '\0');
  receive(monitor_->comm(), arrival, std::as_writable_bytes(std::span(text)));
  return text;
}

KnownStorage SignatureCache::compare(const Signature& signature, const FieldStorage& own) {
  const Communicator& comm = monitor_->comm();
  const int tag = tag_of_next_exchange(new_signature, exchanges_);
  const auto sends = std::make_shared<Sends>(monitor_, message_of(signature, own));
  KnownStorage known = {own};
  const auto check_awaited = [&](std::span<const Envelope> awaited, Clock::time_point since) {
    for (const Envelope& envelope : awaited) look_for_mismatch(envelope.rank, &signature);
    monitor_->check_awaited(awaited, exchanges_ + 1, since);
  };
  try {
    const CallTimer timer = monitor_->time_collective_wait();
    for (const int rank : peers_) {
      if (rank != comm.rank) sends->send(rank, tag);
    }
    for (const int rank : peers_) {
      if (rank == comm.rank) {
        add_peer(known, rank, signature, rank, sends->text());
        continue;
      }
      std::optional<Arrival> arrival;
      const auto has_arrived = [&] { return arrival || (arrival = probe(comm, rank, tag)); };
      PeerMonitor::wait_until(has_arrived, [&](Clock::time_point since) {
        monitor_->poll();
        if (!has_arrived()) check_awaited(std::array{Envelope{rank, tag}}, since);
      });
      add_peer(known, comm.rank, signature, rank, receive_text(*arrival));
    }
    // The numbers start again before the wait, in which a peer's data under number 0 must not look like a
    // mismatch.
    if (entries_.size() == new_signature) entries_.clear();
    PeerMonitor::wait_until([&] { return sends->requests().test(); },
                            [&](Clock::time_point since) {
                              monitor_->poll();
                              std::vector<Envelope> awaited;
                              sends->requests().list_unfinished(awaited);
                              check_awaited(awaited, since);
                            });
  } catch (...) {
    release_later(sends);
    throw;
  }
  return known;
}

int SignatureCache::take_tag(std::size_t number) {
  const int tag = tag_of_next_exchange(number, exchanges_);
  recent_numbers_.at(exchanges_++ % recent_numbers_.size()) = number;
  return tag;
}

void SignatureCache::look_for_mismatch(int rank, const Signature* being_compared) const {
  const Communicator& comm = monitor_->comm();
  const std::optional<Arrival> arrival = probe(comm, rank, MPI_ANY_TAG);
  if (!arrival || arrival->tag < first_data_tag) return;
  // A peer is at most `max_exchanges_in_flight` exchanges ahead, so half of the sequence numbers belong to
  // exchanges that this rank has begun. Their receives are all posted, and would have matched a right
  // message.
  const PlainTag theirs = PlainTag::of(arrival->tag);
  const std::size_t age = (exchanges_ - theirs.sequence) % PlainTag::sequence_numbers;
  std::optional<Signature> own;
  if (age != 0 && age <= max_exchanges_in_flight) {
    own = signature_with(recent_numbers_.at(theirs.sequence % recent_numbers_.size()));
  } else if (age == 0 && being_compared != nullptr && theirs.signature < entries_.size()) {
    // The peer has sent data under a known signature. Data under the next free number would be right, since
    // the peer may already have finished this comparison.
    own = *being_compared;
  }
  if (!own) return;
  throw_first_difference(comm.rank, *own, rank,
                         theirs.signature == new_signature ? signature_in(receive_text(*arrival))
                                                           : signature_with(theirs.signature));
}

void SignatureCache::look_for_mismatch_with_any_peer() const {
  for (const int rank : peers_) look_for_mismatch(rank);
}

Signature SignatureCache::signature_with(std::size_t number) const {
  return number < entries_.size() ? entries_[number].signature
                                  : fmt::format("its exchange of kind {}\n", number);
}

}  // namespace twinmem::mpi::detail
