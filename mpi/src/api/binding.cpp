#include <twinmem/mpi/binding.hpp>

#include "api/make_plan.hpp"

namespace twinmem::mpi::detail {

void Binding::fail_in_place_of_call(MPI_Comm comm, std::string_view name) {
  const Occasion occasion = name == "bind_allreduce" ? Occasion::Bind : Occasion::PlanChanges;
  const std::shared_ptr<OwnedCommunicator> duplicate = duplicate_after_cleanup(comm, name, occasion);
  Collective(*duplicate, name).fail_on_every_rank();
}

void Binding::fail_in_place_of_call(const Plan& plan, std::string_view name) {
  plan.state().collective(name).fail_on_every_rank();
}

void Binding::fail_in_place_of_call(const Migration& migration, std::string_view name) {
  migration.state();  // This throws if the migration has been moved from.
  migration.plan_->collective(name, Collective::Wait::UntilTimeout).fail_on_every_rank();
}

}  // namespace twinmem::mpi::detail
