#pragma once

#include <cstddef>
#include <cstring>
#include <map>
#include <span>
#include <type_traits>
#include <vector>

#include "calls.hpp"

namespace twinmem::mpi::detail {

template <class T>
using ByRank = std::map<int, std::vector<T>>;

ByRank<std::byte> deliver_bytes(const Communicator& comm,
                                const std::map<int, std::span<const std::byte>>& outgoing);

/// Collective. Delivers each rank's letters to receivers that do not know who will write to them. A rank's
/// work and memory follow its own letters, plus barriers; nothing is as long as the communicator.
template <class T>
ByRank<T> deliver(const Communicator& comm, const ByRank<T>& outgoing) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::map<int, std::span<const std::byte>> letters;
  for (const auto& [rank, items] : outgoing) letters[rank] = std::as_bytes(std::span(items));
  ByRank<T> incoming;
  for (const auto& [rank, bytes] : deliver_bytes(comm, letters)) {
    std::vector<T>& items = incoming[rank];
    items.resize(bytes.size() / sizeof(T));
    if (!items.empty()) std::memcpy(items.data(), bytes.data(), bytes.size());
  }
  return incoming;
}

}  // namespace twinmem::mpi::detail
