#include <twinmem/mpi/patch_plan.hpp>

#include "api/grid_plans.hpp"
#include "api/make_plan.hpp"
#include "comm/sparse_exchange.hpp"
#include "pattern/grid_pattern.hpp"
#include "pattern/patch_directory.hpp"
#include "pattern/surface.hpp"

namespace twinmem::mpi {
namespace detail {
namespace {

constexpr std::string_view patch_plan_name = "PatchPlan";

std::unique_ptr<Pattern> link_patches(Collective& collective, const Domain& domain,
                                      std::span<const Patch> given) {
  const std::vector<Patch> mine = checked_patches(given, domain);
  BoxSizes sizes = sizes_of(mine, domain);
  allreduce<std::int64_t>(collective, sizes, MPI_INT64_T, MPI_SUM);
  PatchDirectory directory(domain, mine, sizes, collective.rank(), collective.size());
  const ByRank<FoundLink> found =
      sparse_exchange(collective, directory.link(sparse_exchange(collective, directory.list())));
  Subgrid grid = directory.finish(found);
  Collective::Values uneven = {};
  for (std::size_t axis = 0; axis < 3; ++axis) uneven[axis] = has_uneven_layers(grid, axis) ? -1 : 0;
  uneven = collective.agree(uneven);
  for (std::size_t axis = 0; axis < 3; ++axis) grid.uneven_layers[axis] = uneven[axis] != 0;
  return std::make_unique<GridPattern>(std::move(grid));
}

}  // namespace
}  // namespace detail

PatchPlan::PatchPlan(MPI_Comm comm, const Domain& domain, std::span<const Patch> mine,
                     const PlanOptions& options)
    : Plan(detail::make_plan(comm, options, detail::patch_plan_name,
                             [&](detail::Collective& collective, const detail::PlanState& /*plan*/) {
                               const Domain own = detail::checked_domain(domain);
                               detail::compare_on_all_ranks(collective, "the domain", detail::describe(own));
                               return detail::link_patches(collective, own, mine);
                             })),
      domain_(detail::checked_domain(domain)) {
  state().check_next_exchange_on_all_ranks();
}

void PatchPlan::rebuild(std::span<const Patch> mine) {
  state().rebuild(detail::patch_plan_name, [&](detail::Collective& collective) {
    return detail::link_patches(collective, domain_, mine);
  });
  state().check_next_exchange_on_all_ranks();
}

Box PatchPlan::interior(std::size_t patch, std::optional<int> depth) const {
  return detail::grid_interior(state(), patch, depth);
}

std::vector<Box> PatchPlan::shell(std::size_t patch, std::optional<int> depth) const {
  return detail::grid_shell(state(), patch, depth);
}

void PatchPlan::self_test() { detail::test_grid(state()); }

}  // namespace twinmem::mpi
