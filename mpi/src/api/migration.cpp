#include <twinmem/mpi/migration.hpp>

#include "api/make_plan.hpp"
#include "api/routes.hpp"
#include "particles/migration_state.hpp"

namespace twinmem::mpi {

Migration::Migration(MPI_Comm comm, const PlanOptions& options) {
  plan_ = detail::make_plan(comm, options, "Migration",
                            [&](detail::Collective& /*collective*/, detail::PlanState& plan) {
                              state_ = detail::shared_unless_forked(new detail::MigrationState(plan));
                              return std::make_unique<detail::MigrationPattern>();
                            });
}

detail::MigrationState& Migration::state() const {
  if (!state_) throw Error("twinmem: this Migration has been moved from");
  return *state_;
}

std::size_t Migration::prepare(const int* ranks, std::size_t count, Stream stream) {
  return state().prepare(ranks, count, stream);
}

void Migration::set_boxes(const ParticleSpace& space, std::span<const Bounds> mine) {
  state().set_boxes(space, mine);
}

std::size_t Migration::prepare(std::span<const Field> positions, std::size_t count, Stream stream) {
  return state().prepare(positions, count, stream);
}

void Migration::move(std::span<const Field> fields, Stream stream) { state().move(fields, stream); }

Routes Migration::routes() const {
  state();  // This throws if the migration has been moved from.
  return plan_->routes();
}

std::string Migration::explain() const { return detail::explain(routes()); }

}  // namespace twinmem::mpi
