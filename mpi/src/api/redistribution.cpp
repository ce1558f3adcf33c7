#include <twinmem/mpi/redistribution.hpp>

#include <fmt/core.h>

#include "api/bind.hpp"
#include "api/make_plan.hpp"
#include "api/routes.hpp"
#include "comm/sparse_exchange.hpp"
#include "pattern/redistribution_pattern.hpp"

namespace twinmem::mpi {
namespace detail {
namespace {

RedistributionEnd checked_end(const Layout& layout, Domain domain, std::string_view noun) {
  std::copy_n(layout.ghost.begin(), domain.axes, domain.ghost.begin());
  return {checked_patches(layout.patches, domain, Wrapping::Allowed, noun), domain.ghost};
}

std::unique_ptr<Pattern> plan_redistribution(Collective& collective, const Domain& given, const Layout& from,
                                             const Layout& to) {
  const Domain domain =
      checked_domain({.axes = given.axes, .cells = given.cells, .periodic = given.periodic});
  RedistributionPattern::Geometry geometry = {
      domain, checked_end(from, domain, "source patch"), checked_end(to, domain, "target patch"), {}};
  compare_on_all_ranks(collective, "the domain", describe(domain));
  const std::vector<PatchPart> parts =
      parts_of(domain, geometry.from.patches, geometry.to.patches, collective.rank());
  BoxSizes sizes = sizes_of(parts);
  allreduce<std::int64_t>(collective, sizes, MPI_INT64_T, MPI_SUM);
  const DirectoryBins bins(domain, sizes, collective.size());

  Collective::Values lacking = {};
  for (std::size_t axis = 0; axis < 3; ++axis)
    lacking[axis] = any_lacks_first_layer(geometry.to.patches, domain, axis) ? -1 : 0;
  const ByRank<PatchPart> listed = sparse_exchange(collective, list_parts(parts, bins), &lacking);
  for (std::size_t axis = 0; axis < 3; ++axis) geometry.lacks_first_layer[axis] = lacking[axis] != 0;
  const ByRank<Overlap> found =
      sparse_exchange(collective, find_overlaps(listed, domain, bins, collective.rank()));
  return std::make_unique<RedistributionPattern>(std::move(geometry), found, collective.rank());
}

/// Fills `fields` with all sources and then all targets, and returns them as a call's list.
FieldList list_ends(const PlanState& plan, std::span<const FieldCopy> copies, std::vector<Field>& fields) {
  if (!copies.empty()) throw_if_refused(copies.front().from);
  if (2 * copies.size() > max_fields) {
    throw Error(fmt::format("twinmem: a redistribution takes at most {} fields, not {}; use components",
                            max_fields / 2, copies.size()));
  }
  const auto& geometry = dynamic_cast<const RedistributionPattern&>(plan.pattern()).geometry();
  const Field ignored = field(static_cast<std::byte*>(nullptr));
  for (const FieldCopy& copy : copies) fields.push_back(geometry.from.patches.empty() ? ignored : copy.from);
  for (const FieldCopy& copy : copies) fields.push_back(geometry.to.patches.empty() ? ignored : copy.to);
  return {fields, {copies.size()}};
}

}  // namespace
}  // namespace detail

Redistribution::Redistribution(MPI_Comm comm, const Domain& domain, const Layout& from, const Layout& to,
                               const PlanOptions& options)
    : plan_(detail::make_plan(comm, options, "Redistribution",
                              [&](detail::Collective& collective, const detail::PlanState& /*plan*/) {
                                return detail::plan_redistribution(collective, domain, from, to);
                              })) {}

detail::PlanState& Redistribution::state() const {
  if (!plan_) throw Error("twinmem: this Redistribution has been moved from");
  return *plan_;
}

void Redistribution::copy(std::span<const FieldCopy> fields, Stream stream) {
  detail::PlanState& plan = state();
  plan.collective("Redistribution::copy", detail::Collective::Wait::UntilTimeout)
      .run([&](detail::Collective& collective) {
        plan.exchanges().require_working();
        std::vector<Field> ends;
        plan.exchanges().exchange_on_all_ranks(collective, detail::list_ends(plan, fields, ends),
                                               {.stream = stream});
      });
}

BoundExchange Redistribution::bind(std::span<const FieldCopy> fields) {
  std::vector<Field> ends;
  return detail::bind_fields(state(), state(), "Redistribution::bind", {},
                             [&] { return detail::list_ends(state(), fields, ends); });
}

Routes Redistribution::routes() const { return state().routes(); }

std::string Redistribution::explain() const { return detail::explain(routes()); }

}  // namespace twinmem::mpi
