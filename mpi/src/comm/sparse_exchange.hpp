// These functions send typed values between ranks inside a `Collective`.
#pragma once

#include <climits>
#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <type_traits>
#include <vector>

#include "comm/collective.hpp"

namespace twinmem::mpi::detail {

/// MPI counts in `int`.
inline constexpr std::size_t max_message_bytes = INT_MAX;

/// Returns `bytes`. Throws `Error` if MPI cannot send them to that rank in one message.
std::span<const std::byte> checked_message(std::span<const std::byte> bytes, int rank);

/// Describes a round that sends `outgoing`, and stores what arrives in `incoming`.
template <class T>
Collective::SparseMessages messages_of(const std::map<int, std::vector<T>>& outgoing,
                                       std::map<int, std::vector<T>>& incoming) {
  static_assert(std::is_trivially_copyable_v<T>);
  Collective::SparseMessages messages = {{}, [&incoming](int rank, std::size_t bytes) {
                                           incoming[rank].resize(bytes / sizeof(T));
                                           return std::as_writable_bytes(std::span(incoming[rank]));
                                         }};
  for (const auto& [rank, items] : outgoing)
    messages.outgoing[rank] = checked_message(std::as_bytes(std::span(items)), rank);
  return messages;
}

/// Sends each vector to its rank, and returns the vectors that this rank was sent, by their senders. It makes
/// one agreement, which reduces `values` in place if they are given. A rank's work and memory follow its own
/// messages, and not the size of the communicator.
template <class T>
std::map<int, std::vector<T>> sparse_exchange(Collective& collective,
                                              const std::map<int, std::vector<T>>& outgoing,
                                              Collective::Values* values = nullptr) {
  std::map<int, std::vector<T>> incoming;
  const Collective::Values least =
      collective.agree(values != nullptr ? *values : Collective::Values{}, messages_of(outgoing, incoming));
  if (values != nullptr) *values = least;
  return incoming;
}

/// Sends each vector to its rank, and returns the vector that each of those ranks sends back. Only those
/// ranks are involved.
template <class T>
std::map<int, std::vector<T>> neighbour_exchange(Collective& collective,
                                                 const std::map<int, std::vector<T>>& outgoing) {
  std::map<int, std::vector<T>> incoming;
  collective.exchange_with_neighbours(messages_of(outgoing, incoming));
  return incoming;
}

/// Sends `own[i]` to `peers[i]`, and returns the value that each peer sends back. Only the peers are
/// involved.
template <class T>
std::vector<T> neighbour_exchange(Collective& collective, std::span<const int> peers,
                                  const std::vector<T>& own) {
  std::map<int, std::vector<T>> outgoing;
  for (std::size_t i = 0; i < peers.size(); ++i) outgoing[peers[i]] = {own[i]};
  const std::map<int, std::vector<T>> incoming = neighbour_exchange(collective, outgoing);
  std::vector<T> theirs;
  theirs.reserve(peers.size());
  for (const int rank : peers) theirs.push_back(incoming.at(rank).at(0));
  return theirs;
}

/// Makes an agreement, and then reduces `values` in place. `Collective::agree` is cheaper for a few minima.
template <class T>
void allreduce(Collective& collective, std::span<T> values, MPI_Datatype type, MPI_Op operation) {
  collective.agree();
  check(MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), type, operation,
                      collective.comm().handle),
        "MPI_Allreduce");
}

/// Gathers every rank's bytes, in the order of the ranks, in the memory that `make_room` returns for their
/// total.
void allgather_bytes(Collective& collective, std::span<const std::byte> own,
                     const std::function<void*(std::size_t bytes)>& make_room);

/// Returns every rank's values, in the order of the ranks. Its work grows with the communicator.
template <class T>
std::vector<T> allgather(Collective& collective, const std::vector<T>& own) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::vector<T> all;
  allgather_bytes(collective, std::as_bytes(std::span(own)), [&](std::size_t bytes) {
    all.resize(bytes / sizeof(T));
    return all.data();
  });
  return all;
}

}  // namespace twinmem::mpi::detail
