// Builds index lists from global ids with a distributed directory. Each id has a directory rank, which
// receives a record from every rank that holds the id, and replies with the pairs of entries that exchange
// values. The caller sends both rounds of messages; nothing here communicates.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "pattern/index_pattern.hpp"

namespace twinmem::mpi::detail {

/// Tells a directory rank that entry `index` of `rank` has the id `id`.
struct IdRecord {
  GlobalId id;
  int rank;
  Index index;
  std::int64_t ghost;  ///< The flag is 1 for a ghost, and has 64 bits so that no padding is sent.
};

/// Tells two holders of an id that the `from` entry sends its value to the `to` entry.
struct EntryPair {
  GlobalId id;
  int from_rank;
  Index from_index;
  int to_rank;
  Index to_index;
};

/// Holds the least id and the bitwise complement of the greatest id, so that one `MPI_MIN` reduction gives
/// the bounds over all ranks.
using IdBounds = std::array<GlobalId, 2>;
IdBounds bounds_of(std::span<const GlobalId> ids);

/// Returns this rank's message to each directory rank. This rank owns the first `owned` ids, and the rest are
/// its ghosts.
ByRank<IdRecord> id_records_by_directory(std::span<const GlobalId> ids, std::size_t owned,
                                         const IdBounds& all, int own_rank, int ranks);

/// Returns a directory rank's replies, which pair the owner of each id with each of its ghosts. Throws
/// `Error` for an id with no owner, or with two owners.
ByRank<EntryPair> pair_owners_with_ghosts(const ByRank<IdRecord>& messages);
/// Returns a directory rank's replies, which pair each holder of an id with every other holder. Throws
/// `Error` if the reply to any rank would exceed `byte_limit`.
ByRank<EntryPair> pair_shared_entries(const ByRank<IdRecord>& messages, std::size_t byte_limit);

/// Builds this rank's index lists, for arrays of `size` entries, from the replies of the directory ranks.
IndexLists lists_from(const ByRank<EntryPair>& replies, int own_rank, std::size_t size);

}  // namespace twinmem::mpi::detail
