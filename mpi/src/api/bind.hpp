#pragma once

#include <functional>
#include <string_view>

#include "exchange/plan_state.hpp"

namespace twinmem::mpi::detail {

/// Binds the fields that `list_fields` returns to the pattern of `plan`. The exchange ends when `owner` is
/// rebuilt or destroyed. The call is collective, and calls `list_fields` where a failure reaches every rank.
BoundExchange bind_listed_fields(PlanState& owner, PlanState& plan, std::string_view operation,
                                 const ExchangeOptions& options,
                                 const std::function<FieldList()>& list_fields);

/// Calls `bind_listed_fields` with a reference to `list_fields`. A copy could run out of memory before the
/// collective call has begun, and would leave the other ranks waiting.
template <class ListFields>
BoundExchange bind_fields(PlanState& owner, PlanState& plan, std::string_view operation,
                          const ExchangeOptions& options, const ListFields& list_fields) {
  return bind_listed_fields(owner, plan, operation, options, std::cref(list_fields));
}

}  // namespace twinmem::mpi::detail
