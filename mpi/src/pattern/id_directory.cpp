#include "pattern/id_directory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <tuple>

namespace twinmem::mpi::detail {

namespace {

std::vector<Claim> by_id(const ByRank<Claim>& letters) {
  std::vector<Claim> claims;
  for (const auto& letter : letters) claims.insert(claims.end(), letter.second.begin(), letter.second.end());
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

void introduce(ByRank<Introduction>& letters, const Claim& from, const Claim& to) {
  const Introduction pair = {from.id, from.rank, from.index, to.rank, to.index};
  letters[from.rank].push_back(pair);
  if (to.rank != from.rank) letters[to.rank].push_back(pair);
}

/// Every holder of a shared id sends to every other, so a few thousand equal ids ask for gigabytes.
void refuse_too_many_pairs(const std::vector<Claim>& claims, std::size_t most_bytes) {
  constexpr std::size_t max_holders = 4096;
  std::map<int, std::size_t> pairs;
  for_each_id(claims, [&](std::span<const Claim> holders) {
    if (holders.size() > max_holders) {
      throw Error(fmt::format("{} entries have the id {}, and at most {} may share one; were the ids set?",
                              holders.size(), holders.front().id, max_holders));
    }
    for (const Claim& holder : holders) {
      pairs[holder.rank] += holders.size() - 1;
      if (pairs[holder.rank] <= most_bytes / sizeof(Introduction)) continue;
      throw Error(fmt::format(
          "the entries of rank {} share ids in so many pairs that their list would pass the limit of 2 GiB",
          holder.rank));
    }
  });
}

}  // namespace

IdBounds bounds_of(std::span<const GlobalId> ids) {
  constexpr GlobalId most = std::numeric_limits<GlobalId>::max();
  IdBounds bounds = {most, most};
  for (const GlobalId id : ids)
    bounds = {std::min(bounds[0], id), std::min(bounds[1], ~id)};  // NOLINT(*-signed-bitwise)
  return bounds;
}

// Directories hold ranges of ids, so a mesh with any locality in its numbering talks to few of them.
ByRank<Claim> claims_of(std::span<const GlobalId> ids, std::size_t owned, const IdBounds& all, int own_rank,
                        int ranks) {
  const auto least = static_cast<std::uint64_t>(all[0]);
  const std::uint64_t share =
      (~static_cast<std::uint64_t>(all[1]) - least) / static_cast<std::uint64_t>(ranks);

  ByRank<Claim> letters;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const std::uint64_t directory =
        ranks == 1 ? 0 : (static_cast<std::uint64_t>(ids[i]) - least) / (share + 1);
    letters[static_cast<int>(directory)].push_back(
        {ids[i], own_rank, static_cast<Index>(i), i >= owned ? 1 : 0});
  }
  return letters;
}

ByRank<Introduction> introduce_owners(const ByRank<Claim>& letters) {
  ByRank<Introduction> answers;
  std::string problem;
  for_each_id(by_id(letters), [&](std::span<const Claim> holders) {
    const Claim& owner = holders.front();
    if (owner.ghost != 0) {
      problem = fmt::format("the id {} turned out to have no owner, but rank {} has it as a ghost", owner.id,
                            owner.rank);
    } else if (holders.size() > 1 && holders[1].ghost == 0) {
      problem = fmt::format("the id {} turned out to be owned twice, by ranks {} and {}", owner.id,
                            owner.rank, holders[1].rank);
    }
    for (const Claim& ghost : holders.subspan(1)) introduce(answers, owner, ghost);
  });
  if (!problem.empty()) throw Error(problem);
  return answers;
}

ByRank<Introduction> introduce_sharers(const ByRank<Claim>& letters, std::size_t most_bytes) {
  const std::vector<Claim> claims = by_id(letters);
  refuse_too_many_pairs(claims, most_bytes);
  ByRank<Introduction> answers;
  for_each_id(claims, [&](std::span<const Claim> holders) {
    for (const Claim& from : holders) {
      for (const Claim& to : holders) {
        if (&from != &to) introduce(answers, from, to);
      }
    }
  });
  return answers;
}

IndexLists lists_from(const ByRank<Introduction>& answers, int own_rank, std::size_t size) {
  // Directories come by rank and each lists its ids in order, so both ends see a pair's entries in the same
  // order.
  IndexLists lists = {size, {}, {}};
  for (const auto& letter : answers) {
    for (const Introduction& pair : letter.second) {
      if (pair.from_rank == own_rank) lists.sends[pair.to_rank].push_back(pair.from_index);
      if (pair.to_rank == own_rank) lists.receives[pair.from_rank].push_back(pair.to_index);
    }
  }
  return lists;
}

}  // namespace twinmem::mpi::detail
