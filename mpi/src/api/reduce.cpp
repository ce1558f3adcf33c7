// This file implements `Plan::reduce` and `Plan::bind_reduce`. A reduction has other peers than a halo, so a
// plan makes a second `PlanState` for its reductions when it first needs one.
#include <fmt/core.h>

#include <twinmem/mpi/plan.hpp>

#include "api/bind.hpp"
#include "api/make_plan.hpp"
#include "comm/sparse_exchange.hpp"
#include "pattern/grid_pattern.hpp"
#include "pattern/rank_placement.hpp"
#include "pattern/reduction_pattern.hpp"

namespace twinmem::mpi {
namespace detail {
namespace {

/// Returns the values that this rank counts. For a `HaloPlan`, which is never rebuilt, this gathers every
/// rank's neighbours, and so is collective.
std::unique_ptr<Ownership> ownership_in(Collective& collective, const Pattern& halos) {
  if (const auto* const entries = dynamic_cast<const IndexPattern*>(&halos))
    return std::make_unique<EntryOwnership>(entries->lists(), collective.rank(), collective.size());
  const Subgrid& grid = dynamic_cast<const GridPattern&>(halos).grid();
  if (!grid.face_neighbours) return std::make_unique<GridOwnership>(grid, placement_of(grid));
  const RankFaces own = {grid.axes == 0 ? std::array<int, 3>{} : grid.patches.front().cells,
                         *grid.face_neighbours};
  GridPlacement placement = place_rank(allgather(collective, std::vector{own}), collective.rank());
  if (grid.axes == 0) placement.patches.clear();
  return std::make_unique<GridOwnership>(grid, std::move(placement));
}

std::unique_ptr<Pattern> reduction_pattern_of(Collective& collective, const PlanState& plan) {
  return std::make_unique<ReductionPattern>(
      std::shared_ptr<const Pattern>(plan.device_pattern(), &plan.pattern()),
      ownership_in(collective, plan.pattern()), collective.rank(), collective.size());
}

/// Returns the plan's state for reductions, and makes it or brings it up to date if it must. That is
/// collective.
PlanState& reductions_of(PlanState& plan, std::string_view operation, Collective::Wait wait) {
  std::shared_ptr<PlanState>& reductions = plan.reductions();
  if (reductions && &dynamic_cast<const ReductionPattern&>(reductions->pattern()).halos() == &plan.pattern())
    return *reductions;
  std::optional<DeviceScope> scope;
  // Making a plan has no timeout, so the ranks first agree that all have come.
  plan.collective(operation, wait).run([&](Collective& /*collective*/) {
    plan.exchanges().require_working();
    runtime().streams.refuse_capture(nullptr, operation);
    scope.emplace(runtime().backend->devices(), plan.device());
  });
  if (reductions) {
    reductions->rebuild(operation,
                        [&](Collective& collective) { return reduction_pattern_of(collective, plan); });
  } else {
    reductions = make_plan(
        plan.comm().handle, plan.options(), operation,
        [&](Collective& collective, const PlanState& /*made*/) {
          return reduction_pattern_of(collective, plan);
        },
        &plan);
  }
  return *reductions;
}

/// Builds the fields of one call, in the order that `ReductionPattern` takes them.
class ReductionCall {
 public:
  ReductionCall(std::span<const Reduction> reductions, double* results) {
    if (!reductions.empty()) throw_if_refused(reductions.front().spec().first);
    constexpr std::size_t max_reductions = 128;
    if (reductions.size() > max_reductions) {
      throw Error(fmt::format("twinmem: a call takes at most {} reductions, not {}", max_reductions,
                              reductions.size()));
    }
    for (const Reduction& reduction : reductions) {
      const ReductionSpec& spec = reduction.spec();
      const std::size_t first = add_input(spec.first);
      roles_.reductions.push_back(
          {spec.kind, first, spec.kind == ReductionKind::Dot ? add_input(spec.second) : first});
    }
    roles_.inputs = fields_.size();
    fields_.push_back(field(results).components(reductions.size(), ComponentAxis::First));
    for (std::size_t i = 0; i < reductions.size(); ++i) {
      FieldIndex* const where = reductions[i].spec().where;
      if (where == nullptr) continue;
      roles_.reductions[i].where = fields_.size();
      fields_.emplace_back(FieldSpec{where, sizeof(FieldIndex), Scalar::Int64});
    }
  }

  /// Returns the side for a bound exchange's partials. That is the device only if kernels do all of the work.
  Side side_for_partials(const PlanState& plan) const {
    Arguments arguments;
    arguments.fill({fields_, roles_}, {}, plan.pattern(), plan.device());
    return arguments.any_on(Side::Host) ? Side::Host : Side::Device;
  }

  /// Allocates the partials, and returns all fields.
  FieldList with_partials_on(Side side, int device) {
    const std::size_t count = roles_.reductions.size();
    auto memory = std::make_shared<ScratchMemory>(
        runtime().scratch.outside_budget(side, count * sizeof(PartialResult), device));
    fields_.emplace_back(
        FieldSpec{.data = memory->data(), .element_bytes = sizeof(PartialResult), .components = count});
    return {fields_, roles_, std::move(memory)};
  }

 private:
  std::size_t add_input(const Field& given) {
    const auto known =
        std::ranges::find_if(fields_, [&](const Field& one) { return is_same_field(one.spec(), given); });
    if (known != fields_.end()) return static_cast<std::size_t>(known - fields_.begin());
    fields_.push_back(given);
    return fields_.size() - 1;
  }

  std::vector<Field> fields_;
  FieldRoles roles_;
};

}  // namespace
}  // namespace detail

std::vector<double> Plan::reduce(std::span<const Reduction> reductions, Stream stream) {
  constexpr auto wait = detail::Collective::Wait::UntilTimeout;
  detail::PlanState& reducer = detail::reductions_of(state(), "reduce", wait);
  std::vector<double> results;
  reducer.collective("reduce", wait).run([&](detail::Collective& collective) {
    state().exchanges().require_working();
    reducer.exchanges().require_working();
    results.resize(reductions.size());
    detail::ReductionCall call(reductions, results.data());
    const detail::FieldList fields = call.with_partials_on(Side::Host, reducer.device());
    reducer.exchanges().exchange_on_all_ranks(collective, fields, {.stream = stream});
    // A kernel may still be writing a place on the device.
    if (stream.native() != nullptr) stream.wait();
    fields.own_memory->release_idle();
  });
  return results;
}

BoundExchange Plan::bind_reduce(std::span<const Reduction> reductions, double* results) {
  detail::PlanState& reducer =
      detail::reductions_of(state(), "bind_reduce", detail::Collective::Wait::ForEver);
  std::optional<detail::ReductionCall> call;
  return detail::bind_fields(state(), reducer, "bind_reduce", {}, [&] {
    call.emplace(reductions, results);
    return call->with_partials_on(call->side_for_partials(reducer), reducer.device());
  });
}

}  // namespace twinmem::mpi
