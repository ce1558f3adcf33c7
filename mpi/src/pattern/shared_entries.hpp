// Checks of index lists in which an entry is both received and sent.
//
// An exchange packs before it unpacks, so it cannot pass a value on. Such lists make sense only for shared
// nodes, each of whose entries is sent to every other. Then all entries of a node sum the same terms.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "pattern/index_pattern.hpp"

namespace twinmem::mpi::detail {

bool sends_a_received_entry(const IndexLists& lists);

/// A hash of the terms that each listed entry would sum, for lists that have their `origins`.
class TermHashes {
 public:
  TermHashes(const IndexLists& lists, int own_rank);

  /// The hash of each entry of each send list.
  ByRank<std::uint64_t> of_sends() const;

  struct Mismatch {
    bool sent_on;  ///< the entry is both received and sent
    std::string text;
  };
  /// Finds a received entry whose hash differs from that of the sender's entry, so that the two would sum
  /// different terms. It prefers an entry that is also sent. `theirs` are the senders' hashes.
  std::optional<Mismatch> mismatch(const ByRank<std::uint64_t>& theirs) const;

 private:
  struct Entry {
    std::uint64_t hash;
    std::optional<int> sent_to = {};
  };

  const IndexLists& lists_;
  std::unordered_map<Index, Entry> entries_;
};

}  // namespace twinmem::mpi::detail
