#include "api/index_lists.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include <twinmem/twinmem.hpp>

#include "comm/discovery.hpp"
#include "pattern/id_directory.hpp"
#include "pattern/shared_entries.hpp"
#include "services/access.hpp"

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
  if (operand_at(index_plan_name, values.data(), values.size_bytes()).side == Side::Host) {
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

/// How many values each sender has for this rank.
ByRank<std::size_t> discover_senders(const Communicator& comm, const ByRank<Index>& sends) {
  ByRank<std::size_t> counts;
  for (const auto& [rank, indices] : sends) counts[rank] = {indices.size()};
  return deliver(comm, counts);
}

/// If any rank sends an entry that it receives, this throws unless all lists are those of shared nodes, and
/// fills in their origins.
void refuse_relays(const Communicator& comm, IndexLists& lists) {
  const auto most_of_all = [&](int own) {
    std::array most = {own};
    reduce_over_ranks<int>(comm, most, MPI_INT, MPI_MAX);
    return most[0];
  };
  if (most_of_all(sends_a_received_entry(lists) ? 1 : 0) == 0) return;
  lists.origins = deliver(comm, lists.sends);
  const TermHashes hashes(lists, comm.rank);
  const std::optional<TermHashes::Mismatch> mismatch = hashes.mismatch(deliver(comm, hashes.of_sends()));
  // An entry that is sent on is the cause, and the mismatch at its receiver only follows from that.
  const int worst = most_of_all(mismatch && mismatch->sent_on ? 1 : 0);
  if (mismatch && (mismatch->sent_on || worst == 0)) throw Error(mismatch->text);
}

/// Gives the claims for which this rank is the directory.
ByRank<Claim> swap_claims(const Communicator& comm, std::span<const GlobalId> given, std::size_t owned) {
  const std::vector<GlobalId> ids = on_the_host(given);
  IdBounds bounds = bounds_of(ids);
  reduce_over_ranks<GlobalId>(comm, bounds, MPI_INT64_T, MPI_MIN);
  return deliver(comm, claims_of(ids, owned, bounds, comm.rank, comm.size));
}

}  // namespace

std::vector<GlobalId> ids_on_the_host(std::span<const GlobalId> ids) { return on_the_host(ids); }

IndexLists find_lists(const Communicator& comm, const SendsAndReceives& given) {
  IndexLists lists = {given.size, checked(given.sends, "send", given.size, comm.size),
                      checked(given.receives, "receive", given.size, comm.size)};
  ByRank<std::size_t> counts = discover_senders(comm, lists.sends);
  for (const auto& entry : lists.receives) counts.try_emplace(entry.first, 1, 0);
  for (const auto& [rank, count] : counts) {
    const std::size_t expected = lists.receives.contains(rank) ? lists.receives.at(rank).size() : 0;
    if (count.front() != expected) {
      throw Error(fmt::format("the receive list for rank {} has {} entries, but that rank sends {}", rank,
                              expected, count.front()));
    }
  }
  refuse_relays(comm, lists);
  return lists;
}

IndexLists find_lists(const Communicator& comm, const SendsOnly& given) {
  IndexLists lists = {given.owned, checked(given.sends, "send", given.owned, comm.size), {}};
  for (const auto& [rank, count] : discover_senders(comm, lists.sends)) {
    require_indexable(lists.size + count.front() + 1);
    std::vector<Index>& indices = lists.receives[rank];
    indices.resize(count.front());
    std::iota(indices.begin(), indices.end(), static_cast<Index>(lists.size));
    lists.size += indices.size();
  }
  return lists;
}

IndexLists find_lists(const Communicator& comm, const GhostIds& given) {
  if (given.owned > given.ids.size())
    throw Error(fmt::format("{} of only {} ids are said to be owned", given.owned, given.ids.size()));
  const ByRank<Introduction> answers = introduce_owners(swap_claims(comm, given.ids, given.owned));
  return lists_from(deliver(comm, answers), comm.rank, given.ids.size());
}

IndexLists find_lists(const Communicator& comm, const SharedIds& given) {
  const ByRank<Introduction> answers =
      introduce_sharers(swap_claims(comm, given.ids, given.ids.size()), max_letter_bytes);
  IndexLists lists = lists_from(deliver(comm, answers), comm.rank, given.ids.size());
  lists.shared_nodes = true;
  return lists;
}

}  // namespace twinmem::mpi::detail
