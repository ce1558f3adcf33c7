#pragma once

#include <string>

#include <twinmem/mpi/routes.hpp>

namespace twinmem::mpi::detail {

/// Returns the text of `Plan::explain`.
std::string explain(const Routes& routes);

}  // namespace twinmem::mpi::detail
