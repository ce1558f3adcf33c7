// Checks index lists in which an entry is both received and sent.
//
// An exchange packs before it unpacks, so it cannot forward a value that it receives. Such lists make sense
// only for shared nodes, where each entry of a node is sent to every other entry. All entries of a node then
// sum the same terms.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "pattern/index_pattern.hpp"

namespace twinmem::mpi::detail {

bool sends_a_received_entry(const IndexLists& lists);

/// Computes a hash of the terms that each listed entry would sum. The lists must have their `origins`.
class TermHashes {
 public:
  TermHashes(const IndexLists& lists, int own_rank);

  /// Returns the hash of each entry of each send list.
  ByRank<std::uint64_t> of_sends() const;

  struct Mismatch {
    bool also_sent;  ///< `also_sent` is true if the entry is both received and sent.
    std::string text;
  };
  /// Finds a received entry whose hash differs from that of the sender's entry, which means that the two
  /// entries would sum different terms. Prefers an entry that is also sent.
  std::optional<Mismatch> mismatch(const ByRank<std::uint64_t>& sender_hashes) const;

 private:
  struct Entry {
    std::uint64_t hash;
    std::optional<int> sent_to = {};
  };

  const IndexLists& lists_;
  std::unordered_map<Index, Entry> entries_;
};

}  // namespace twinmem::mpi::detail
