#include <twinmem/mpi/index_plan.hpp>

#include <fmt/core.h>

#include <algorithm>

#include "api/index_lists.hpp"
#include "api/make_plan.hpp"
#include "api/routes.hpp"
#include "api/self_test.hpp"
#include "pattern/index_pattern.hpp"

namespace twinmem::mpi {
namespace {

using detail::ByRank;
using detail::Collective;
using detail::IndexLists;
using detail::PlanState;

template <class Source>
std::unique_ptr<detail::Pattern> pattern_from(Collective& collective, const Source& source) {
  return std::make_unique<detail::IndexPattern>(detail::find_lists(collective, source), collective.rank());
}

template <class Source>
std::shared_ptr<PlanState> make_from(MPI_Comm comm, const Source& source, const PlanOptions& options) {
  return detail::make_plan(
      comm, options, detail::index_plan_name,
      [&](Collective& collective, const PlanState& /*plan*/) { return pattern_from(collective, source); });
}

template <class Source>
void rebuild_from(PlanState& plan, const Source& source) {
  plan.rebuild(detail::index_plan_name,
               [&](Collective& collective) { return pattern_from(collective, source); });
}

const IndexLists& lists_of(const PlanState& plan) {
  return dynamic_cast<const detail::IndexPattern&>(plan.pattern()).lists();
}

std::vector<IndexList> as_spans(const ByRank<Index>& lists) {
  std::vector<IndexList> spans;
  spans.reserve(lists.size());
  for (const auto& [rank, indices] : lists) spans.push_back({rank, indices});
  return spans;
}

/// Reduces each entry's id with the ids of all entries that are linked to it. If the minimum and the maximum
/// equal the entry's own id, all of them do. This check covers ghosts and shared nodes alike.
void check_linked_ids(Collective& collective, PlanState& plan, const std::vector<GlobalId>& ids) {
  for (const Operation fold : {Operation::ReverseMin, Operation::ReverseMax}) {
    std::vector<GlobalId> found = ids;
    detail::exchange_on_device(collective, plan, found, fold);
    const auto wrong = std::ranges::mismatch(found, ids);
    if (wrong.in1 != found.end()) {
      throw Error(fmt::format("entry {} has the id {}, but is sent to a ghost with the id {}",
                              wrong.in1 - found.begin(), *wrong.in2, *wrong.in1));
    }
  }
}

/// Counts the values that reach each entry, since the ids would also match if nothing arrived.
void check_arrivals(Collective& collective, PlanState& plan) {
  std::vector<GlobalId> counts(lists_of(plan).size, 1);
  detail::exchange_on_device(collective, plan, counts, Operation::ReverseSum);
  for (const auto& list : lists_of(plan).sends) {
    for (const Index index : list.second) --counts[static_cast<std::size_t>(index)];
  }
  const auto lost = std::ranges::find_if(counts, [](GlobalId count) { return count != 1; });
  if (lost != counts.end()) {
    throw Error(fmt::format("values for entry {} were lost or repeated. Its links: {}", lost - counts.begin(),
                            detail::explain(plan.routes())));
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

void IndexPlan::rebuild(const SendsAndReceives& lists) { rebuild_from(state(), lists); }
void IndexPlan::rebuild(const SendsOnly& lists) { rebuild_from(state(), lists); }
void IndexPlan::rebuild(const GhostIds& ids) { rebuild_from(state(), ids); }
void IndexPlan::rebuild(const SharedIds& ids) { rebuild_from(state(), ids); }

std::size_t IndexPlan::size() const { return lists_of(state()).size; }

std::vector<IndexList> IndexPlan::sends() const { return as_spans(lists_of(state()).sends); }

std::vector<IndexList> IndexPlan::receives() const { return as_spans(lists_of(state()).receives); }

void IndexPlan::self_test(std::span<const GlobalId> ids) {
  state().collective("self_test").run([&](Collective& collective) {
    if (ids.size() != size())
      throw Error(fmt::format("{} ids were given for {} entries", ids.size(), size()));
    check_linked_ids(collective, state(), detail::ids_on_the_host(ids));
    check_arrivals(collective, state());
  });
}

}  // namespace twinmem::mpi
