#include "pattern/id_directory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <tuple>

namespace twinmem::mpi::detail {

namespace {

std::vector<IdRecord> sorted_by_id(const ByRank<IdRecord>& messages) {
  std::vector<IdRecord> records;
  for (const auto& message : messages)
    records.insert(records.end(), message.second.begin(), message.second.end());
  std::ranges::sort(records, {}, [](const IdRecord& record) {
    return std::tuple(record.id, record.ghost, record.rank, record.index);
  });
  return records;
}

template <class Visit>
void for_each_id(const std::vector<IdRecord>& records, const Visit& visit) {
  for (auto first = records.begin(); first != records.end();) {
    const auto last =
        std::find_if(first, records.end(), [&](const IdRecord& record) { return record.id != first->id; });
    visit(std::span<const IdRecord>(first, last));
    first = last;
  }
}

void add_pair(ByRank<EntryPair>& messages, const IdRecord& from, const IdRecord& to) {
  const EntryPair pair = {from.id, from.rank, from.index, to.rank, to.index};
  messages[from.rank].push_back(pair);
  if (to.rank != from.rank) messages[to.rank].push_back(pair);
}

/// Throws `Error` if there would be too many pairs. Every holder of a shared id sends to every other holder,
/// so a few thousand equal ids would need gigabytes.
void check_pair_count(const std::vector<IdRecord>& records, std::size_t byte_limit) {
  constexpr std::size_t max_holders = 4096;
  std::map<int, std::size_t> pairs;
  for_each_id(records, [&](std::span<const IdRecord> holders) {
    if (holders.size() > max_holders) {
      throw Error(fmt::format("{} entries have the id {}, and at most {} may share one; were the ids set?",
                              holders.size(), holders.front().id, max_holders));
    }
    for (const IdRecord& holder : holders) {
      pairs[holder.rank] += holders.size() - 1;
      if (pairs[holder.rank] <= byte_limit / sizeof(EntryPair)) continue;
      throw Error(fmt::format(
          "the entries of rank {} share ids in so many pairs that their list would pass the limit of 2 GiB",
          holder.rank));
    }
  });
}

}  // namespace

IdBounds bounds_of(std::span<const GlobalId> ids) {
  constexpr GlobalId max_id = std::numeric_limits<GlobalId>::max();
  IdBounds bounds = {max_id, max_id};
  for (const GlobalId id : ids)
    bounds = {std::min(bounds[0], id), std::min(bounds[1], ~id)};  // NOLINT(*-signed-bitwise)
  return bounds;
}

// Each directory rank serves a contiguous range of ids, so a rank whose ids are close together sends to few
// directory ranks.
ByRank<IdRecord> id_records_by_directory(std::span<const GlobalId> ids, std::size_t owned,
                                         const IdBounds& all, int own_rank, int ranks) {
  const auto least = static_cast<std::uint64_t>(all[0]);
  const std::uint64_t range_per_rank =
      (~static_cast<std::uint64_t>(all[1]) - least) / static_cast<std::uint64_t>(ranks);

  ByRank<IdRecord> messages;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const std::uint64_t directory =
        ranks == 1 ? 0 : (static_cast<std::uint64_t>(ids[i]) - least) / (range_per_rank + 1);
    messages[static_cast<int>(directory)].push_back(
        {ids[i], own_rank, static_cast<Index>(i), i >= owned ? 1 : 0});
  }
  return messages;
}

ByRank<EntryPair> pair_owners_with_ghosts(const ByRank<IdRecord>& messages) {
  ByRank<EntryPair> replies;
  std::string problem;
  for_each_id(sorted_by_id(messages), [&](std::span<const IdRecord> holders) {
    const IdRecord& owner = holders.front();
    if (owner.ghost != 0) {
      problem = fmt::format("the id {} turned out to have no owner, but rank {} has it as a ghost", owner.id,
                            owner.rank);
    } else if (holders.size() > 1 && holders[1].ghost == 0) {
      problem = fmt::format("the id {} turned out to be owned twice, by ranks {} and {}", owner.id,
                            owner.rank, holders[1].rank);
    }
    for (const IdRecord& ghost : holders.subspan(1)) add_pair(replies, owner, ghost);
  });
  if (!problem.empty()) throw Error(problem);
  return replies;
}

ByRank<EntryPair> pair_shared_entries(const ByRank<IdRecord>& messages, std::size_t byte_limit) {
  const std::vector<IdRecord> records = sorted_by_id(messages);
  check_pair_count(records, byte_limit);
  ByRank<EntryPair> replies;
  for_each_id(records, [&](std::span<const IdRecord> holders) {
    for (const IdRecord& from : holders) {
      for (const IdRecord& to : holders) {
        if (&from != &to) add_pair(replies, from, to);
      }
    }
  });
  return replies;
}

IndexLists lists_from(const ByRank<EntryPair>& replies, int own_rank, std::size_t size) {
  // The replies are sorted by directory rank and each reply is sorted by id, so a sender and its receiver
  // list their entries in the same order.
  IndexLists lists = {size, {}, {}};
  for (const auto& message : replies) {
    for (const EntryPair& pair : message.second) {
      if (pair.from_rank == own_rank) lists.sends[pair.to_rank].push_back(pair.from_index);
      if (pair.to_rank == own_rank) lists.receives[pair.from_rank].push_back(pair.to_index);
    }
  }
  return lists;
}

}  // namespace twinmem::mpi::detail
