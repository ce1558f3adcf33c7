// Letters between ranks, for use inside `collectively`: each call has its own checkpoints.
#pragma once

#include <climits>
#include <cstddef>
#include <map>
#include <span>
#include <type_traits>
#include <vector>

#include "comm/collective.hpp"

namespace twinmem::mpi::detail {

/// MPI counts in `int`.
inline constexpr std::size_t max_letter_bytes = INT_MAX;

/// Collective. Tells each receiver the size of the letter that it will get, and gives those for this rank.
std::map<int, std::size_t> announce(const Communicator& comm,
                                    const std::map<int, std::span<const std::byte>>& outgoing);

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
  for (const auto& [rank, items] : outgoing) from[rank] = std::as_bytes(std::span(items));
  std::map<int, std::vector<T>> incoming;
  std::map<int, std::span<std::byte>> into;
  for (const auto& [rank, bytes] : announce(comm, from))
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

}  // namespace twinmem::mpi::detail
