#include <twinmem/mpi/patch_plan.hpp>

#include "api/grid_plans.hpp"
#include "api/make_plan.hpp"
#include "comm/discovery.hpp"
#include "pattern/grid_pattern.hpp"
#include "pattern/patch_directory.hpp"

namespace twinmem::mpi {
namespace detail {
namespace {

constexpr std::string_view patch_plan_name = "PatchPlan";

std::unique_ptr<Pattern> link_patches(const Communicator& comm, const Domain& domain,
                                      std::span<const Patch> given) {
  const std::vector<Patch> mine = checked_patches(given, domain);
  PatchSizes sizes = sizes_of(mine, domain);
  reduce_over_ranks<std::int64_t>(comm, sizes.sums, MPI_INT64_T, MPI_SUM);
  reduce_over_ranks<int>(comm, sizes.fewest_cells, MPI_INT, MPI_MIN);
  PatchDirectory directory(domain, mine, sizes, comm.rank, comm.size);
  const ByRank<FoundLink> found = deliver(comm, directory.link(deliver(comm, directory.list())));
  return std::make_unique<GridPattern>(directory.finish(found));
}

}  // namespace
}  // namespace detail

PatchPlan::PatchPlan(MPI_Comm comm, const Domain& domain, std::span<const Patch> mine,
                     const PlanOptions& options)
    : Plan(detail::make_plan(comm, options, detail::patch_plan_name,
                             [&](const detail::PlanState& plan) {
                               const Domain own = detail::checked_domain(domain);
                               detail::agree_with_all(plan.comm(), "the domain", detail::describe(own));
                               return detail::link_patches(plan.comm(), own, mine);
                             })),
      domain_(detail::checked_domain(domain)) {
  state().vet_next_exchange();
}

void PatchPlan::rebuild(std::span<const Patch> mine) {
  detail::PlanState& plan = state();
  detail::on_every_rank(plan, detail::patch_plan_name, [&] {
    plan.require_quiet();
    plan.set_pattern(detail::link_patches(plan.comm(), domain_, mine));
  });
  plan.vet_next_exchange();
}

Box PatchPlan::interior(std::size_t patch, std::optional<int> depth) const {
  return detail::grid_interior(state(), patch, depth);
}

std::vector<Box> PatchPlan::shell(std::size_t patch, std::optional<int> depth) const {
  return detail::grid_shell(state(), patch, depth);
}

void PatchPlan::self_test() { detail::test_grid(state()); }

}  // namespace twinmem::mpi
