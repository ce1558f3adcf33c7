#include "api/index_lists.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include <twinmem/twinmem.hpp>

#include "comm/sparse_exchange.hpp"
#include "core/runtime.hpp"
#include "pattern/id_directory.hpp"
#include "pattern/shared_entries.hpp"

namespace twinmem::mpi::detail {

namespace {

void require_indexable(std::size_t size) {
  if (size > std::numeric_limits<Index>::max())
    throw Error(fmt::format("{} entries are more than an Index counts", size));
}

template <class T>
std::vector<T> on_the_host(std::span<const T> values) {
  if (values.empty()) return {};
  require_indexable(values.size());
  if (runtime().lookup.operand(index_plan_name, values.data(), values.size_bytes()).side == Side::Host) {
    return {values.begin(), values.end()};
  }
  std::vector<T> host(values.size());
  copy(host.data(), values.data(), values.size());
  return host;
}

ByRank<Index> checked(const std::vector<IndexList>& lists, std::string_view role, std::size_t size,
                      int ranks) {
  require_indexable(size);
  ByRank<Index> by_rank;
  for (const IndexList& list : lists) {
    if (list.indices.empty()) continue;
    if (list.rank < 0 || list.rank >= ranks) {
      throw Error(
          fmt::format("a {} list is for rank {}, which is not one of {} ranks", role, list.rank, ranks));
    }
    const auto [entry, fresh] = by_rank.emplace(list.rank, on_the_host(list.indices));
    if (!fresh) throw Error(fmt::format("there are two {} lists for rank {}", role, list.rank));
    const std::vector<Index>& indices = entry->second;
    const auto bad =
        std::ranges::find_if(indices, [&](Index i) { return i < 0 || static_cast<std::size_t>(i) >= size; });
    if (bad != indices.end()) {
      throw Error(
          fmt::format("entry {} of the {} list for rank {} is {}, which is out of range for {} entries",
                      bad - indices.begin(), role, list.rank, *bad, size));
    }
  }
  return by_rank;
}

/// Returns how many values each sender has for this rank.
ByRank<std::size_t> discover_senders(Collective& collective, const ByRank<Index>& sends) {
  ByRank<std::size_t> counts;
  for (const auto& [rank, indices] : sends) counts[rank] = {indices.size()};
  return sparse_exchange(collective, counts);
}

/// If any rank sends an entry that it receives, this throws unless all lists are those of shared nodes, and
/// fills in their origins.
void refuse_relays(Collective& collective, IndexLists& lists) {
  if (!collective.any(sends_a_received_entry(lists))) return;
  lists.origins = sparse_exchange(collective, lists.sends);
  const TermHashes hashes(lists, collective.rank());
  const std::optional<TermHashes::Mismatch> mismatch =
      hashes.mismatch(sparse_exchange(collective, hashes.of_sends()));
  // An entry that is sent on is the cause, and the mismatch at its receiver only follows from that.
  const bool any_also_sent = collective.any(mismatch && mismatch->also_sent);
  if (mismatch && (mismatch->also_sent || !any_also_sent)) throw Error(mismatch->text);
}

/// Sends each id's record to the rank that is its directory, and returns the records that this rank receives.
ByRank<IdRecord> exchange_id_records(Collective& collective, std::span<const GlobalId> ids,
                                     std::size_t owned) {
  IdBounds bounds = bounds_of(ids);
  allreduce<GlobalId>(collective, bounds, MPI_INT64_T, MPI_MIN);
  return sparse_exchange(collective,
                         id_records_by_directory(ids, owned, bounds, collective.rank(), collective.size()));
}

}  // namespace

std::vector<GlobalId> ids_on_the_host(std::span<const GlobalId> ids) { return on_the_host(ids); }

IndexLists find_lists(Collective& collective, const SendsAndReceives& given) {
  IndexLists lists = {given.size, checked(given.sends, "send", given.size, collective.size()),
                      checked(given.receives, "receive", given.size, collective.size())};
  ByRank<std::size_t> counts = discover_senders(collective, lists.sends);
  for (const auto& entry : lists.receives) counts.try_emplace(entry.first, 1, 0);
  for (const auto& [rank, count] : counts) {
    const std::size_t expected = lists.receives.contains(rank) ? lists.receives.at(rank).size() : 0;
    if (count.front() != expected) {
      throw Error(fmt::format("the receive list for rank {} has {} entries, but that rank sends {}", rank,
                              expected, count.front()));
    }
  }
  refuse_relays(collective, lists);
  return lists;
}

IndexLists find_lists(Collective& collective, const SendsOnly& given) {
  IndexLists lists = {given.owned, checked(given.sends, "send", given.owned, collective.size()), {}};
  for (const auto& [rank, count] : discover_senders(collective, lists.sends)) {
    require_indexable(lists.size + count.front() + 1);
    std::vector<Index>& indices = lists.receives[rank];
    indices.resize(count.front());
    std::iota(indices.begin(), indices.end(), static_cast<Index>(lists.size));
    lists.size += indices.size();
  }
  return lists;
}

IndexLists find_lists(Collective& collective, const GhostIds& given) {
  if (given.owned > given.ids.size())
    throw Error(fmt::format("{} of only {} ids are said to be owned", given.owned, given.ids.size()));
  std::vector<GlobalId> ids = on_the_host(given.ids);
  const ByRank<EntryPair> answers =
      pair_owners_with_ghosts(exchange_id_records(collective, ids, given.owned));
  IndexLists lists = lists_from(sparse_exchange(collective, answers), collective.rank(), ids.size());
  ids.resize(given.owned);
  lists.ids = std::move(ids);
  return lists;
}

IndexLists find_lists(Collective& collective, const SharedIds& given) {
  std::vector<GlobalId> ids = on_the_host(given.ids);
  const ByRank<EntryPair> answers =
      pair_shared_entries(exchange_id_records(collective, ids, ids.size()), max_message_bytes);
  IndexLists lists = lists_from(sparse_exchange(collective, answers), collective.rank(), given.ids.size());
  lists.shared_nodes = true;
  lists.ids = std::move(ids);
  return lists;
}

}  // namespace twinmem::mpi::detail
