#pragma once

#include <memory>
#include <string_view>

#include "comm/collective.hpp"
#include "exchange/plan_state.hpp"

namespace twinmem::mpi::detail {

/// Collective. `make_pattern` is given the new plan's state, and runs inside `collectively`.
template <class MakePattern>
std::shared_ptr<PlanState> make_plan(MPI_Comm original, const PlanOptions& options, std::string_view name,
                                     const MakePattern& make_pattern) {
  OwnedCommunicator duplicate(original, name);
  const Communicator comm = duplicate.get();
  std::shared_ptr<OwnedCommunicator> shared;  // it must outlive the ranks' agreement on a failure
  std::shared_ptr<PlanState> plan;
  collectively(comm, name, [&] {
    shared = std::make_shared<OwnedCommunicator>(std::move(duplicate));
    plan.reset(new PlanState(shared, options), [](const PlanState* ended) {
      if (!in_forked_child()) delete ended;
    });
    plan->set_pattern(make_pattern(*plan));
  });
  return plan;
}

}  // namespace twinmem::mpi::detail
