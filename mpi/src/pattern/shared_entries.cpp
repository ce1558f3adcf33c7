#include "pattern/shared_entries.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace twinmem::mpi::detail {
namespace {

/// Returns the hash of one term. The hashes of an entry's terms are added, so their order does not matter.
std::uint64_t hash_of_term(int rank, Index index) {
  constexpr std::uint64_t odd_multiplier = 0x9e3779b97f4a7c15;
  std::uint64_t hash = (static_cast<std::uint64_t>(rank) << 32U) + static_cast<std::uint64_t>(index) + 1;
  for (int round = 0; round < 3; ++round) {
    hash *= odd_multiplier;
    hash ^= hash >> 32U;
  }
  return hash;
}

}  // namespace

bool sends_a_received_entry(const IndexLists& lists) {
  if (lists.sends.empty() || lists.receives.empty()) return false;
  std::vector<bool> received(lists.size);
  for (const auto& list : lists.receives) {
    for (const Index index : list.second) received[static_cast<std::size_t>(index)] = true;
  }
  return std::ranges::any_of(lists.sends, [&](const auto& list) {
    return std::ranges::any_of(list.second,
                               [&](Index index) { return received[static_cast<std::size_t>(index)]; });
  });
}

TermHashes::TermHashes(const IndexLists& lists, int own_rank) : lists_(lists) {
  const auto entry_at = [&](Index index) -> Entry& {
    return entries_.try_emplace(index, Entry{hash_of_term(own_rank, index)}).first->second;
  };
  for (const auto& [rank, indices] : lists.sends) {
    for (const Index index : indices) entry_at(index).sent_to = rank;
  }
  for (const auto& [rank, indices] : lists.receives) {
    const std::vector<Index>& origins = lists.origins.at(rank);
    for (std::size_t i = 0; i < indices.size(); ++i)
      entry_at(indices[i]).hash += hash_of_term(rank, origins[i]);
  }
}

ByRank<std::uint64_t> TermHashes::of_sends() const {
  ByRank<std::uint64_t> messages;
  for (const auto& [rank, indices] : lists_.sends) {
    std::vector<std::uint64_t>& hashes = messages[rank];
    for (const Index index : indices) hashes.push_back(entries_.at(index).hash);
  }
  return messages;
}

std::optional<TermHashes::Mismatch> TermHashes::mismatch(const ByRank<std::uint64_t>& sender_hashes) const {
  std::optional<Mismatch> found;
  for (const auto& [rank, indices] : lists_.receives) {
    const std::vector<std::uint64_t>& hashes = sender_hashes.at(rank);
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const Entry& entry = entries_.at(indices[i]);
      if (entry.hash == hashes[i]) continue;
      if (entry.sent_to) {
        return Mismatch{
            true,
            fmt::format("entry {} is received from rank {} and also sent to rank {}, but an exchange cannot "
                        "pass a value on; send it from its owner, or if it is a shared node, from each "
                        "sharer to every other, once",
                        indices[i], rank, *entry.sent_to)};
      }
      if (found) continue;
      found = {false, fmt::format(
                          "entry {} is a ghost of entry {} of rank {}, but some entries are received and "
                          "also sent, as shared nodes are; make one plan for ghosts and one for shared nodes",
                          indices[i], lists_.origins.at(rank)[i], rank)};
    }
  }
  return found;
}

}  // namespace twinmem::mpi::detail
