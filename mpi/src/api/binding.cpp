#include <twinmem/mpi/binding.hpp>

#include "comm/collective.hpp"
#include "exchange/plan_state.hpp"

namespace twinmem::mpi::detail {
namespace {

void convert_together(PlanState& plan, std::string_view name, const std::function<void()>& convert) {
  plan.roll_call(name, [&] {
    convert();
    return 0;
  });
}

}  // namespace

void Binding::fail_to_make(MPI_Comm comm, std::string_view name) {
  fail_on_every_rank(OwnedCommunicator(comm, name).get(), name);
}

void Binding::before(const Plan& plan, std::string_view name, const std::function<void()>& convert) {
  convert_together(plan.state(), name, convert);
}

void Binding::before(const Migration& migration, std::string_view name,
                     const std::function<void()>& convert) {
  migration.state();  // throws if it has been moved from
  convert_together(*migration.plan_, name, convert);
}

}  // namespace twinmem::mpi::detail
