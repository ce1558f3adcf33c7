// Letters between ranks, for use inside `collectively`: each call has its own checkpoints.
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
inline constexpr std::size_t max_letter_bytes = INT_MAX;

/// Collective. Tells each of those ranks a size, and gives the sizes that this rank was told.
std::map<int, std::size_t> announce(const Communicator& comm, const std::map<int, std::size_t>& outgoing);

/// Throws `Error` if MPI cannot send it in one piece.
std::size_t size_of_letter(std::span<const std::byte> letter, int rank);

/// Collective. Both ends know every letter's size.
void swap_letters(const Communicator& comm, const std::map<int, std::span<const std::byte>>& outgoing,
                  const std::map<int, std::span<std::byte>>& incoming);

/// The one way to receive from unknown senders. Collective. A rank's work and memory follow its own letters,
/// plus reductions; nothing is as long as the communicator.
template <class T>
std::map<int, std::vector<T>> deliver(const Communicator& comm,
                                      const std::map<int, std::vector<T>>& outgoing) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::map<int, std::span<const std::byte>> from;
  std::map<int, std::size_t> sizes;
  for (const auto& [rank, items] : outgoing)
    sizes[rank] = size_of_letter(from[rank] = std::as_bytes(std::span(items)), rank);
  std::map<int, std::vector<T>> incoming;
  std::map<int, std::span<std::byte>> into;
  for (const auto& [rank, bytes] : announce(comm, sizes))
    into[rank] = std::as_writable_bytes(std::span(incoming[rank] = std::vector<T>(bytes / sizeof(T))));
  swap_letters(comm, from, into);
  return incoming;
}

/// Collective. Gives `own[i]` to `peers[i]`, which does the same for this rank, and returns what they gave.
template <class T>
std::vector<T> swap_with(const Communicator& comm, std::span<const int> peers, const std::vector<T>& own) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::vector<T> theirs(peers.size());
  std::map<int, std::span<const std::byte>> from;
  std::map<int, std::span<std::byte>> into;
  for (std::size_t i = 0; i < peers.size(); ++i) {
    from[peers[i]] = std::as_bytes(std::span(own).subspan(i, 1));
    into[peers[i]] = std::as_writable_bytes(std::span(theirs).subspan(i, 1));
  }
  swap_letters(comm, from, into);
  return theirs;
}

/// Collective. Each rank's bytes, in the order of the ranks, go where `make_room` says for their total.
void gather_bytes(const Communicator& comm, std::span<const std::byte> own,
                  const std::function<void*(std::size_t bytes)>& make_room);

/// Collective. Unlike the rest, its work grows with the communicator.
template <class T>
std::vector<T> gather_from_all(const Communicator& comm, const std::vector<T>& own) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::vector<T> all;
  gather_bytes(comm, std::as_bytes(std::span(own)), [&](std::size_t bytes) {
    all.resize(bytes / sizeof(T));
    return all.data();
  });
  return all;
}

}  // namespace twinmem::mpi::detail
