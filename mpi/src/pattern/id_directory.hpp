// Index lists from global ids. Each id has a directory rank, which hears from all who hold it and introduces
// them to each other. These are the steps between the two rounds of letters.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "pattern/index_pattern.hpp"

namespace twinmem::mpi::detail {

/// A rank tells the directory that it holds an id.
struct Claim {
  GlobalId id;
  int rank;
  Index index;
  std::int64_t ghost;  // a whole word, so that no padding travels
};

/// The directory tells two holders of an id that one sends its value to the other.
struct Introduction {
  GlobalId id;
  int from_rank;
  Index from_index;
  int to_rank;
  Index to_index;
};

/// The least id, and the complement of the greatest. The minimum of each over all ranks bounds all ids.
using IdBounds = std::array<GlobalId, 2>;
IdBounds bounds_of(std::span<const GlobalId> ids);

/// This rank's letters to the directories. The first `owned` ids are its own, and the rest its ghosts.
ByRank<Claim> claims_of(std::span<const GlobalId> ids, std::size_t owned, const IdBounds& all, int own_rank,
                        int ranks);

// A directory's answers to the letters that it got.

/// Throws `Error` for an id with no owner, or with two.
ByRank<Introduction> introduce_owners(const ByRank<Claim>& letters);
/// Throws `Error` if the answer to any rank would be more than `most_bytes`.
ByRank<Introduction> introduce_sharers(const ByRank<Claim>& letters, std::size_t most_bytes);

IndexLists lists_from(const ByRank<Introduction>& answers, int own_rank, std::size_t size);

}  // namespace twinmem::mpi::detail
