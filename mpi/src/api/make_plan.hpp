// These functions make the state behind a public plan.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <string_view>

#include "exchange/cleanup.hpp"
#include "exchange/plan_state.hpp"

namespace twinmem::mpi::detail {

/// Takes ownership of `made`. A forked child has a copy of the object, which it must not destroy.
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

/// Duplicates a communicator for a new plan or bound exchange. It first frees what earlier ones have left, so
/// that their communicators are freed in the same step.
inline std::shared_ptr<OwnedCommunicator> duplicate_after_cleanup(MPI_Comm original, std::string_view name,
                                                                  Occasion occasion) {
  require_mpi(name);
  release_unused_in_trim_and_finalize();
  release_unused(occasion);
  using enum OwnedCommunicator::Sharing;
  return OwnedCommunicator::duplicate(original, name, occasion == Occasion::Bind ? Shared : Exclusive);
}

/// Makes a plan on every rank or on none. `make_pattern` is given the `Collective` and the new plan. The
/// state for a plan's reductions has that plan as its `owner`.
template <class MakePattern>
std::shared_ptr<PlanState> make_plan(MPI_Comm original, const PlanOptions& options, std::string_view name,
                                     const MakePattern& make_pattern, const PlanState* owner = nullptr) {
  const std::shared_ptr<OwnedCommunicator> comm =
      duplicate_after_cleanup(original, name, Occasion::PlanChanges);
  // Peers may map the plan's memory until the ranks have agreed on a failure.
  std::shared_ptr<PlanState> plan;
  PlanState::Rebuild first;
  Collective(*comm, name).run([&](Collective& collective) {
    auto meter =
        owner != nullptr ? PlanMeter::for_call_of(owner->meter(), "reduce") : PlanMeter::for_new_plan(name);
    plan = shared_unless_forked(new PlanState(collective, comm, checked_options(options), std::move(meter)));
    first = plan->prepare_rebuild(collective, make_pattern(collective, *plan));
  });
  plan->commit(std::move(first));
  release_unused(Occasion::PlanChanges);
  return plan;
}

}  // namespace twinmem::mpi::detail
