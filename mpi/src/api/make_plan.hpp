#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <string_view>

#include "comm/collective.hpp"
#include "exchange/plan_state.hpp"

namespace twinmem::mpi::detail {

/// Owns it. A forked child has a copy that must not be destroyed.
template <class T>
std::shared_ptr<T> shared_unless_forked(T* made) {
  return {made, [](const T* ended) {
            if (!in_forked_child()) delete ended;
          }};
}

/// Throws `Error` if the timeout is NaN. A timeout of over 30,000 years is cut to that, since a longer one
/// could overflow when it is compared with a time in nanoseconds.
inline PlanOptions checked_options(PlanOptions options) {
  constexpr double most_seconds = 1e12;
  if (!options.timeout) return options;
  if (std::isnan(options.timeout->count())) throw Error("the timeout is NaN");
  options.timeout.emplace(std::clamp(options.timeout->count(), -most_seconds, most_seconds));
  return options;
}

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
    plan = shared_unless_forked(new PlanState(shared, checked_options(options)));
    plan->set_pattern(make_pattern(*plan));
  });
  return plan;
}

/// Runs `work` on every rank of a plan, as `collectively` does.
template <class Work>
void on_every_rank(const PlanState& plan, std::string_view operation, const Work& work) {
  require_mpi(operation);
  collectively(plan.comm(), operation, work);
}

}  // namespace twinmem::mpi::detail
