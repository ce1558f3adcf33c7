// These functions turn the arguments of an `IndexPlan` into checked send and receive lists on every rank.
#pragma once

#include <span>
#include <vector>

#include <twinmem/mpi/index_plan.hpp>

#include "comm/collective.hpp"
#include "pattern/index_pattern.hpp"

namespace twinmem::mpi::detail {

inline constexpr std::string_view index_plan_name = "IndexPlan";

IndexLists find_lists(Collective& collective, const SendsAndReceives& given);
IndexLists find_lists(Collective& collective, const SendsOnly& given);
IndexLists find_lists(Collective& collective, const GhostIds& given);
IndexLists find_lists(Collective& collective, const SharedIds& given);

/// Returns a host copy of ids that may be on either side.
std::vector<GlobalId> ids_on_the_host(std::span<const GlobalId> ids);

}  // namespace twinmem::mpi::detail
