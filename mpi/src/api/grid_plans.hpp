// These functions implement the calls that both `HaloPlan` and `PatchPlan` have.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "exchange/plan_state.hpp"

namespace twinmem::mpi::detail {

Box grid_interior(const PlanState& plan, std::size_t patch, std::optional<int> depth);
std::vector<Box> grid_shell(const PlanState& plan, std::size_t patch, std::optional<int> depth);
void test_grid(PlanState& plan);

}  // namespace twinmem::mpi::detail
