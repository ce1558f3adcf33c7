// The plans' `self_test` calls share these functions.
#pragma once

#include <fmt/core.h>

#include <array>
#include <functional>
#include <vector>

#include <twinmem/array.hpp>
#include <twinmem/mpi/index_plan.hpp>

#include "api/make_plan.hpp"
#include "core/types.hpp"

namespace twinmem::mpi::detail {

/// Throws `OutOfMemory` unless the machine could hold that many ids.
inline void require_room_for_ids(std::size_t count) {
  if (count <= host_capacity() / sizeof(GlobalId) / 2) return;
  throw OutOfMemory(fmt::format("an id for each of {} values would take more than half of the host's {}",
                                count, format_bytes(host_capacity())));
}

/// Exchanges `ids` on the plan's device.
inline void exchange_on_device(
    Collective& collective, PlanState& plan, std::vector<GlobalId>& ids, Operation operation,
    const std::function<Field(GlobalId*)>& as_field = [](GlobalId* all) { return field(all); }) {
  Array<GlobalId> there(ids.size(),
                        {.kind = AllocKind::Device, .label = "self_test", .device = plan.device()});
  copy(there.data(), ids.data(), ids.size());
  const std::array fields = {as_field(there.data())};
  collective.agree();
  plan.exchanges().exchange_in_collective({fields}, {.operation = operation});
  copy(ids.data(), there.data(), ids.size());
}

}  // namespace twinmem::mpi::detail
