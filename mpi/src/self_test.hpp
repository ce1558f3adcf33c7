#pragma once

#include <vector>

#include <twinmem/array.hpp>
#include <twinmem/mpi/index_plan.hpp>

namespace twinmem::mpi::detail {

/// Exchanges `ids` on the plan's device.
inline void exchange_on_device(Plan& plan, int device, std::vector<GlobalId>& ids,
                               Operation operation = Operation::Forward) {
  Array<GlobalId> there(ids.size(), {.kind = AllocKind::Device, .label = "self_test", .device = device});
  copy(there.data(), ids.data(), ids.size());
  plan.exchange({field(there.data())}, {.operation = operation});
  copy(ids.data(), there.data(), ids.size());
}

}  // namespace twinmem::mpi::detail
