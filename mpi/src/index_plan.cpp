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
using detail::Exchanger;
using detail::IndexLists;

constexpr std::string_view plan_name = "IndexPlan";

/// Runs one rank's checks, and throws on every rank if they fail on any.
template <class Check>
void together(Exchanger& exchanger, const Check& check) {
  std::string problem;
  try {
    problem = exchanger.quiesce();
    if (problem.empty()) check();
  } catch (const std::exception& error) {
    problem = error.what();
  }
  exchanger.comm().agree(plan_name, problem);
}

void require_indexable(std::size_t size) {
  if (size > std::numeric_limits<Index>::max())
    throw Error(fmt::format("{} entries are more than an Index counts", size));
}

template <class T>
std::vector<T> on_the_host(std::span<const T> values) {
  if (values.empty()) return {};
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
ByRank<std::size_t> discover_senders(const Exchanger& exchanger, const ByRank<Index>& sends) {
  ByRank<std::size_t> counts;
  for (const auto& [rank, indices] : sends) counts[rank] = {indices.size()};
  return deliver(exchanger.comm(), counts);
}

void install(Exchanger& exchanger, IndexLists lists) {
  exchanger.set_pattern(
      std::make_unique<detail::IndexPattern>(std::move(lists), exchanger.comm().rank(), exchanger.device()));
}

const IndexLists& lists_of(const Exchanger& exchanger) {
  return dynamic_cast<const detail::IndexPattern&>(exchanger.pattern()).lists();
}

std::vector<IndexList> as_spans(const ByRank<Index>& lists) {
  std::vector<IndexList> spans;
  spans.reserve(lists.size());
  for (const auto& [rank, indices] : lists) spans.push_back({rank, indices});
  return spans;
}

std::shared_ptr<Exchanger> start(MPI_Comm comm, const PlanOptions& options) {
  return std::make_shared<Exchanger>(comm, options, plan_name);
}

}  // namespace

IndexPlan::IndexPlan(MPI_Comm comm, const SendsAndReceives& lists, const PlanOptions& options)
    : Plan(start(comm, options)) {
  rebuild(lists);
}

IndexPlan::IndexPlan(MPI_Comm comm, const SendsOnly& lists, const PlanOptions& options)
    : Plan(start(comm, options)) {
  rebuild(lists);
}

IndexPlan::IndexPlan(MPI_Comm comm, const GhostIds& ids, const PlanOptions& options)
    : Plan(start(comm, options)) {
  rebuild(ids);
}

IndexPlan::IndexPlan(MPI_Comm comm, const SharedIds& ids, const PlanOptions& options)
    : Plan(start(comm, options)) {
  rebuild(ids);
}

void IndexPlan::rebuild(const SendsAndReceives& lists) {
  IndexLists fresh = {lists.size, {}, {}};
  together(exchanger(), [&] {
    fresh.sends = checked(lists.sends, "send", lists.size, exchanger().comm().size());
    fresh.receives = checked(lists.receives, "receive", lists.size, exchanger().comm().size());
  });
  ByRank<std::size_t> counts = discover_senders(exchanger(), fresh.sends);
  together(exchanger(), [&] {
    for (const auto& entry : fresh.receives) counts.try_emplace(entry.first, 1, 0);
    for (const auto& [rank, count] : counts) {
      const std::size_t expected = fresh.receives.contains(rank) ? fresh.receives.at(rank).size() : 0;
      if (count.front() != expected) {
        throw Error(fmt::format("the receive list for rank {} has {} entries, but that rank sends {}", rank,
                                expected, count.front()));
      }
    }
  });
  install(exchanger(), std::move(fresh));
}

void IndexPlan::rebuild(const SendsOnly& lists) {
  IndexLists fresh = {lists.owned, {}, {}};
  together(exchanger(),
           [&] { fresh.sends = checked(lists.sends, "send", lists.owned, exchanger().comm().size()); });
  const ByRank<std::size_t> counts = discover_senders(exchanger(), fresh.sends);
  together(exchanger(), [&] {
    for (const auto& [rank, count] : counts) {
      require_indexable(fresh.size + count.front() + 1);
      std::vector<Index>& indices = fresh.receives[rank];
      indices.resize(count.front());
      std::iota(indices.begin(), indices.end(), static_cast<Index>(fresh.size));
      fresh.size += indices.size();
    }
  });
  install(exchanger(), std::move(fresh));
}

void IndexPlan::rebuild(const GhostIds& ids) {
  std::vector<GlobalId> host;
  together(exchanger(), [&] {
    require_indexable(ids.ids.size());
    if (ids.owned > ids.ids.size())
      throw Error(fmt::format("{} of only {} ids are said to be owned", ids.owned, ids.ids.size()));
    host = on_the_host(ids.ids);
  });
  install(exchanger(), detail::lists_from_ghost_ids(exchanger().comm(), host, ids.owned));
}

void IndexPlan::rebuild(const SharedIds& ids) {
  std::vector<GlobalId> host;
  together(exchanger(), [&] {
    require_indexable(ids.ids.size());
    host = on_the_host(ids.ids);
  });
  install(exchanger(), detail::lists_from_shared_ids(exchanger().comm(), host));
}

std::size_t IndexPlan::size() const { return lists_of(exchanger()).size; }

std::vector<IndexList> IndexPlan::sends() const { return as_spans(lists_of(exchanger()).sends); }

std::vector<IndexList> IndexPlan::receives() const { return as_spans(lists_of(exchanger()).receives); }

void IndexPlan::self_test(std::span<const GlobalId> ids) {
  const detail::Communicator& comm = exchanger().comm();
  comm.agree("self_test",
             ids.size() == size() ? "" : fmt::format("{} ids were given for {} entries", ids.size(), size()));
  const std::vector<GlobalId> expected = on_the_host(ids);
  // Each entry holds its own id, and gets those of all that are linked to it. If the least and the greatest
  // of them are its own, all are: that covers ghosts and shared nodes alike.
  std::string problem;
  for (const Operation fold : {Operation::ReverseMin, Operation::ReverseMax}) {
    std::vector<GlobalId> found = expected;
    detail::exchange_on_device(*this, exchanger().device(), found, fold);
    const auto wrong = std::ranges::mismatch(found, expected);
    if (wrong.in1 != found.end()) {
      problem = fmt::format("entry {} has the id {}, but is sent to a ghost with the id {}",
                            wrong.in1 - found.begin(), *wrong.in2, *wrong.in1);
    }
  }
  // That would also pass if nothing arrived, so count the arrivals.
  std::vector<GlobalId> counts(size(), 1);
  detail::exchange_on_device(*this, exchanger().device(), counts, Operation::ReverseSum);
  for (const IndexList& list : sends()) {
    for (const Index index : list.indices) --counts[static_cast<std::size_t>(index)];
  }
  const auto lost = std::ranges::find_if(counts, [](GlobalId count) { return count != 1; });
  if (lost != counts.end()) {
    problem = fmt::format("values for entry {} were lost or repeated. Its links: {}", lost - counts.begin(),
                          explain());
  }
  comm.agree("self_test", problem);
}

}  // namespace twinmem::mpi
