#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "exchange/plan_state.hpp"

namespace twinmem::mpi::detail {

/// Whether a bound exchange ends with the plan that it was made from.
enum class Lifetime : std::uint8_t { WithinPlan, Own };

/// Collective. If it throws, it does so on every rank, and the plan is as it was.
BoundExchange bind(PlanState& plan, std::span<const Field> fields, const ExchangeOptions& options,
                   Lifetime lifetime, std::string_view operation);

}  // namespace twinmem::mpi::detail
