#include <twinmem/mpi/halo_plan.hpp>

#include "api/grid_plans.hpp"
#include "api/make_plan.hpp"
#include "api/neighbours.hpp"
#include "pattern/grid_pattern.hpp"

namespace twinmem::mpi {
namespace {

constexpr std::string_view halo_plan_name = "HaloPlan";

template <class FindSubgrid>
std::shared_ptr<detail::PlanState> make_halo_plan(MPI_Comm comm, const PlanOptions& options,
                                                  const FindSubgrid& find) {
  return detail::make_plan(comm, options, halo_plan_name,
                           [&](detail::Collective& collective, const detail::PlanState& /*plan*/) {
                             return std::make_unique<detail::GridPattern>(find(collective));
                           });
}

}  // namespace

HaloPlan::HaloPlan(MPI_Comm cartesian, const Grid& grid, const PlanOptions& options)
    : Plan(make_halo_plan(cartesian, options, [&](detail::Collective& collective) {
        return cartesian == MPI_COMM_NULL ? detail::custom_subgrid(collective, grid, {})
                                          : detail::cartesian_subgrid(collective, grid);
      })) {}

HaloPlan::HaloPlan(MPI_Comm comm, const Grid& grid, const std::vector<Neighbours>& axes,
                   const PlanOptions& options)
    : Plan(make_halo_plan(comm, options, [&](detail::Collective& collective) {
        if (axes.empty()) throw Error("the neighbours of at least one axis are needed");
        return detail::custom_subgrid(collective, grid, axes);
      })) {}

Box HaloPlan::interior(std::optional<int> depth) const { return detail::grid_interior(state(), 0, depth); }

std::vector<Box> HaloPlan::shell(std::optional<int> depth) const {
  return detail::grid_shell(state(), 0, depth);
}

void HaloPlan::self_test() { detail::test_grid(state()); }

}  // namespace twinmem::mpi
