// From what a user gives an `IndexPlan` to checked lists on both ends.
#pragma once

#include <span>
#include <vector>

#include <twinmem/mpi/index_plan.hpp>

#include "comm/communicator.hpp"
#include "pattern/index_pattern.hpp"

namespace twinmem::mpi::detail {

inline constexpr std::string_view index_plan_name = "IndexPlan";

// For use inside `collectively`.
IndexLists find_lists(const Communicator& comm, const SendsAndReceives& given);
IndexLists find_lists(const Communicator& comm, const SendsOnly& given);
IndexLists find_lists(const Communicator& comm, const GhostIds& given);
IndexLists find_lists(const Communicator& comm, const SharedIds& given);

/// A copy of ids that may be on either side.
std::vector<GlobalId> ids_on_the_host(std::span<const GlobalId> ids);

}  // namespace twinmem::mpi::detail
