#include <twinmem/mpi/index_plan.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "exchanger.hpp"
#include "index_pattern.hpp"
#include "self_test.hpp"

namespace twinmem::mpi {
namespace {

using detail::ByRank;
using detail::Communicator;
using detail::Exchanger;
using detail::IndexLists;

constexpr std::string_view plan_name = "IndexPlan";

void require_indexable(std::size_t size) {
  if (size > std::numeric_limits<Index>::max())
    throw Error(fmt::format("{} entries are more than an Index counts", size));
}

template <class T>
std::vector<T> on_the_host(std::span<const T> values) {
  if (values.empty()) return {};
  require_indexable(values.size());
  if (detail::runtime().mirrors.operand(plan_name, values.data(), values.size_bytes()).side == Side::Host) {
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
  return detail::lists_from_ghost_ids(comm, on_the_host(given.ids), given.owned);
}

IndexLists find_lists(const Communicator& comm, const SharedIds& given) {
  return detail::lists_from_shared_ids(comm, on_the_host(given.ids));
}

template <class Source>
std::unique_ptr<detail::Pattern> pattern_from(const Exchanger& plan, const Source& source) {
  return std::make_unique<detail::IndexPattern>(find_lists(plan.comm(), source), plan.comm().rank,
                                                plan.device());
}

template <class Source>
std::shared_ptr<Exchanger> make_from(MPI_Comm comm, const Source& source, const PlanOptions& options) {
  return detail::make_plan(comm, options, plan_name,
                           [&](const Exchanger& plan) { return pattern_from(plan, source); });
}

template <class Source>
void rebuild_from(Exchanger& plan, const Source& source) {
  detail::on_every_rank(plan, plan_name, [&] {
    plan.require_quiet();
    plan.set_pattern(pattern_from(plan, source));
  });
}

const detail::IndexPattern& index_pattern_of(const Exchanger& plan) {
  return dynamic_cast<const detail::IndexPattern&>(plan.pattern());
}

const IndexLists& lists_of(const Exchanger& plan) { return index_pattern_of(plan).lists(); }

std::vector<IndexList> as_spans(const ByRank<Index>& lists) {
  std::vector<IndexList> spans;
  spans.reserve(lists.size());
  for (const auto& [rank, indices] : lists) spans.push_back({rank, indices});
  return spans;
}

/// Shared nodes are both sent and received too, but then every rank gets back all that it sends.
void check_for_relays(const Exchanger& plan) {
  std::array<int, 1> lopsided = {index_pattern_of(plan).lopsided_peer() ? 1 : 0};
  detail::reduce_over_ranks<int>(plan.comm(), lopsided, MPI_INT, MPI_MAX);
  if (lopsided[0] == 0) return;
  if (const std::optional<std::string> relay = index_pattern_of(plan).relay()) throw Error(*relay);
}

/// Each entry holds its own id, and gets those of all that are linked to it. If the least and the greatest of
/// them are its own, all are: that covers ghosts and shared nodes alike.
void check_linked_ids(Exchanger& plan, const std::vector<GlobalId>& ids) {
  for (const Operation fold : {Operation::ReverseMin, Operation::ReverseMax}) {
    std::vector<GlobalId> found = ids;
    detail::exchange_on_device(plan, found, fold);
    const auto wrong = std::ranges::mismatch(found, ids);
    if (wrong.in1 != found.end()) {
      throw Error(fmt::format("entry {} has the id {}, but is sent to a ghost with the id {}",
                              wrong.in1 - found.begin(), *wrong.in2, *wrong.in1));
    }
  }
}

/// The ids would also match if nothing arrived.
void check_arrivals(Exchanger& plan) {
  std::vector<GlobalId> counts(lists_of(plan).size, 1);
  detail::exchange_on_device(plan, counts, Operation::ReverseSum);
  for (const auto& list : lists_of(plan).sends) {
    for (const Index index : list.second) --counts[static_cast<std::size_t>(index)];
  }
  const auto lost = std::ranges::find_if(counts, [](GlobalId count) { return count != 1; });
  if (lost != counts.end()) {
    throw Error(fmt::format("values for entry {} were lost or repeated. Its links: {}", lost - counts.begin(),
                            plan.explain()));
  }
}

}  // namespace

IndexPlan::IndexPlan(MPI_Comm comm, const SendsAndReceives& lists, const PlanOptions& options)
    : Plan(make_from(comm, lists, options)) {}
IndexPlan::IndexPlan(MPI_Comm comm, const SendsOnly& lists, const PlanOptions& options)
    : Plan(make_from(comm, lists, options)) {}
IndexPlan::IndexPlan(MPI_Comm comm, const GhostIds& ids, const PlanOptions& options)
    : Plan(make_from(comm, ids, options)) {}
IndexPlan::IndexPlan(MPI_Comm comm, const SharedIds& ids, const PlanOptions& options)
    : Plan(make_from(comm, ids, options)) {}

void IndexPlan::rebuild(const SendsAndReceives& lists) { rebuild_from(exchanger(), lists); }
void IndexPlan::rebuild(const SendsOnly& lists) { rebuild_from(exchanger(), lists); }
void IndexPlan::rebuild(const GhostIds& ids) { rebuild_from(exchanger(), ids); }
void IndexPlan::rebuild(const SharedIds& ids) { rebuild_from(exchanger(), ids); }

std::size_t IndexPlan::size() const { return lists_of(exchanger()).size; }

std::vector<IndexList> IndexPlan::sends() const { return as_spans(lists_of(exchanger()).sends); }

std::vector<IndexList> IndexPlan::receives() const { return as_spans(lists_of(exchanger()).receives); }

void IndexPlan::self_test(std::span<const GlobalId> ids) {
  detail::on_every_rank(exchanger(), "self_test", [&] {
    if (ids.size() != size())
      throw Error(fmt::format("{} ids were given for {} entries", ids.size(), size()));
    check_for_relays(exchanger());
    check_linked_ids(exchanger(), on_the_host(ids));
    check_arrivals(exchanger());
  });
}

}  // namespace twinmem::mpi
