#pragma once

#include <functional>
#include <string_view>

#include "exchange/plan_state.hpp"

namespace twinmem::mpi::detail {

/// Binds the fields that `list_fields` returns to the pattern of `plan`. The exchange ends when `owner` is
/// rebuilt or destroyed. The call is collective, and calls `list_fields` where a failure reaches every rank.
BoundExchange bind_fields(PlanState& owner, PlanState& plan, std::string_view operation,
                          const ExchangeOptions& options, const std::function<FieldList()>& list_fields);

}  // namespace twinmem::mpi::detail
