#include <twinmem/mpi/patch_plan.hpp>

#include "api/grid_plans.hpp"
#include "api/make_plan.hpp"
#include "comm/sparse_exchange.hpp"
#include "pattern/grid_pattern.hpp"
#include "pattern/patch_directory.hpp"

namespace twinmem::mpi {
namespace detail {
namespace {

constexpr std::string_view patch_plan_name = "PatchPlan";

std::unique_ptr<Pattern> link_patches(Collective& collective, const Domain& domain,
                                      std::span<const Patch> given) {
  const std::vector<Patch> mine = checked_patches(given, domain);
  PatchSizes sizes = sizes_of(mine, domain);
  allreduce<std::int64_t>(collective, sizes.sums, MPI_INT64_T, MPI_SUM);
  allreduce<int>(collective, sizes.fewest_cells, MPI_INT, MPI_MIN);
  PatchDirectory directory(domain, mine, sizes, collective.rank(), collective.size());
  const ByRank<FoundLink> found =
      sparse_exchange(collective, directory.link(sparse_exchange(collective, directory.list())));
  return std::make_unique<GridPattern>(directory.finish(found));
}

}  // namespace
}  // namespace detail

PatchPlan::PatchPlan(MPI_Comm comm, const Domain& domain, std::span<const Patch> mine,
                     const PlanOptions& options)
    : Plan(detail::make_plan(comm, options, detail::patch_plan_name,
                             [&](detail::Collective& collective, const detail::PlanState& /*plan*/) {
                               const Domain own = detail::checked_domain(domain);
                               detail::compare_with_rank_0(collective, "the domain", detail::describe(own));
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
