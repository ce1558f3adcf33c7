// Index lists from global ids. Each id has a directory rank, which hears from all who hold it and introduces
// them.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>

#include "index_pattern.hpp"

namespace twinmem::mpi::detail {
namespace {

struct Claim {
  GlobalId id;
  int rank;
  Index index;
  std::int64_t ghost;  // a whole word, so that no padding travels
};

/// One value's way, as both of its ends are told.
struct Passage {
  GlobalId id;
  int from_rank;
  Index from_index;
  int to_rank;
  Index to_index;
};

/// Directories hold ranges of ids, so a mesh with any locality in its numbering talks to few of them.
std::vector<Claim> gather_claims(const Communicator& comm, std::span<const GlobalId> ids, std::size_t owned) {
  constexpr GlobalId most = std::numeric_limits<GlobalId>::max();
  std::array<GlobalId, 2> bounds = {most, most};  // the least id, and the complement of the greatest
  for (const GlobalId id : ids)
    bounds = {std::min(bounds[0], id), std::min(bounds[1], ~id)};  // NOLINT(*-signed-bitwise)
  reduce_over_ranks<GlobalId>(comm, bounds, MPI_INT64_T, MPI_MIN);
  const auto least = static_cast<std::uint64_t>(bounds[0]);
  const auto ranks = static_cast<std::uint64_t>(comm.size);
  const std::uint64_t share = (~static_cast<std::uint64_t>(bounds[1]) - least) / ranks;

  ByRank<Claim> letters;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const std::uint64_t directory =
        ranks == 1 ? 0 : (static_cast<std::uint64_t>(ids[i]) - least) / (share + 1);
    letters[static_cast<int>(directory)].push_back(
        {ids[i], comm.rank, static_cast<Index>(i), i >= owned ? 1 : 0});
  }
  std::vector<Claim> claims;
  for (const auto& letter : deliver(comm, letters))
    claims.insert(claims.end(), letter.second.begin(), letter.second.end());
  std::ranges::sort(claims, {}, [](const Claim& c) { return std::tuple(c.id, c.ghost, c.rank, c.index); });
  return claims;
}

template <class Visit>
void for_each_id(const std::vector<Claim>& claims, const Visit& visit) {
  for (auto first = claims.begin(); first != claims.end();) {
    const auto last =
        std::find_if(first, claims.end(), [&](const Claim& claim) { return claim.id != first->id; });
    visit(std::span<const Claim>(first, last));
    first = last;
  }
}

void introduce(ByRank<Passage>& letters, const Claim& from, const Claim& to) {
  const Passage passage = {from.id, from.rank, from.index, to.rank, to.index};
  letters[from.rank].push_back(passage);
  if (to.rank != from.rank) letters[to.rank].push_back(passage);
}

/// Every holder of a shared id sends to every other, so a few thousand equal ids ask for gigabytes.
void refuse_too_many_pairs(const std::vector<Claim>& claims) {
  constexpr std::size_t max_holders = 4096;
  std::map<int, std::size_t> pairs;
  for_each_id(claims, [&](std::span<const Claim> holders) {
    if (holders.size() > max_holders) {
      throw Error(fmt::format("{} entries have the id {}, and at most {} may share one; were the ids set?",
                              holders.size(), holders.front().id, max_holders));
    }
    for (const Claim& holder : holders) {
      if ((pairs[holder.rank] += holders.size() - 1) <= max_letter_bytes / sizeof(Passage)) continue;
      throw Error(fmt::format(
          "the entries of rank {} share ids in so many pairs that their list would pass the limit of 2 GiB",
          holder.rank));
    }
  });
}

IndexLists lists_from(const Communicator& comm, const ByRank<Passage>& letters, std::size_t size) {
  // Directories come by rank and each lists its ids in order, so both ends see a pair's passages in the same
  // order.
  IndexLists lists = {size, {}, {}};
  for (const auto& letter : deliver(comm, letters)) {
    for (const Passage& passage : letter.second) {
      if (passage.from_rank == comm.rank) lists.sends[passage.to_rank].push_back(passage.from_index);
      if (passage.to_rank == comm.rank) lists.receives[passage.from_rank].push_back(passage.to_index);
    }
  }
  return lists;
}

}  // namespace

IndexLists lists_from_ghost_ids(const Communicator& comm, std::span<const GlobalId> ids, std::size_t owned) {
  ByRank<Passage> letters;
  std::string problem;
  for_each_id(gather_claims(comm, ids, owned), [&](std::span<const Claim> holders) {
    const Claim& owner = holders.front();
    if (owner.ghost != 0) {
      problem = fmt::format("the id {} turned out to have no owner, but rank {} has it as a ghost", owner.id,
                            owner.rank);
    } else if (holders.size() > 1 && holders[1].ghost == 0) {
      problem = fmt::format("the id {} turned out to be owned twice, by ranks {} and {}", owner.id,
                            owner.rank, holders[1].rank);
    }
    for (const Claim& ghost : holders.subspan(1)) introduce(letters, owner, ghost);
  });
  if (!problem.empty()) throw Error(problem);
  return lists_from(comm, letters, ids.size());
}

IndexLists lists_from_shared_ids(const Communicator& comm, std::span<const GlobalId> ids) {
  const std::vector<Claim> claims = gather_claims(comm, ids, ids.size());
  refuse_too_many_pairs(claims);
  ByRank<Passage> letters;
  for_each_id(claims, [&](std::span<const Claim> holders) {
    for (const Claim& from : holders) {
      for (const Claim& to : holders) {
        if (&from != &to) introduce(letters, from, to);
      }
    }
  });
  IndexLists lists = lists_from(comm, letters, ids.size());
  lists.shared_nodes = true;
  return lists;
}

}  // namespace twinmem::mpi::detail
